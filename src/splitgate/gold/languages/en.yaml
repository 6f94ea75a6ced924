# A list under `account` holds wordings, of which the seed picks one.
stemmer: english
account:
  quoted: ['"{name}"']
  unnamed: [the unnamed step]
  numbered: ["{name} number {number}"]
  title: ["This is how we handle {name}."]
  actors: ["The people involved are {names}."]
  systems: ["The systems in use are {names}."]
  linked: ["Then {clause}.", "After that {clause}.", "Once that is over, {clause}."]
  unlinked: ["At some stage {clause}.", "At one point {clause}."]
  start: ["it starts like this: {step}", "the trigger is this: {step}"]
  task: ["we have to {step}", "the job is to {step}", "we need to {step}"]
  decision: ["the question is: {step}", "there is a choice to make: {step}"]
  parallel: ["parallel work forks or meets: {step}"]
  event: ["we wait for this: {step}", "this has to happen: {step}"]
  end: ["it ends like this: {step}", "the final outcome is this: {step}"]
  actor: [", done by {value}", ", which falls to {value}"]
  system: [", working in {value}", ", using {value}"]
  documents: [", the paperwork being {value}", ", documented by {value}"]
  deadline: [", with a limit of {value}", ", the deadline being {value}"]
  plus: [" plus "]
  merged: [" and also "]
  next: ["From there it goes to this step: {target}.", "That leads to this step: {target}."]
  branch: ["If {condition}, it goes to this step: {target}."]
  otherwise: ["Otherwise, if {condition}, it goes to this step: {target}."]
  default: ["Otherwise it goes to this step: {target}."]
  afterthought:
    - "I forgot one thing: {clause}, and that comes right after the step {before}, just before the step {after}."
    - "Oh, and {clause}, which fits in after the step {before}, ahead of the step {after}."
  corrected_actor:
    - "Actually, about the step {step}: it is handled by {value}."
    - "Wait, as for the step {step}: the one who does it is {value}."
  corrected_system:
    - "Actually, about the step {step}: it takes place in {value}."
    - "Wait, as for the step {step}: the tool for it is {value}."
  corrected_next:
    - "Come to think of it, after the step {step}, it goes straight to this step: {value}."
    - "Wait, as for the step {step}: what follows it is the step {value}."
  ask_actor: ["Who does this step?"]
  ask_system: ["Which system is this step done in?"]
  ask_next: ["Which step comes next?"]
  ask_branch: ["What happens otherwise?"]
words:
  filler: a an the is are was were be been being has have had do does did its to of in on at by
    for with and or if when that this than then within s otherwise
  negation: not no never without cannot neither nor non
  failure: fail failure reject refuse deny decline missing
  limits: [no later than, not later than, no more than, not more than, up to, at most]
  negating_prefixes: un in im non dis ir il
  affirmative: yes true
  negative: no false
  unknown: [unknown, none, "null", n/a, not specified, not stated, not mentioned, unspecified, tbd,
    otherwise, else]
  same:
    ">": over above more greater exceeds higher
    "<": under below less fewer lower
    "1": one
    "2": two
    "3": three
    "4": four
    "5": five
    "6": six
    "7": seven
    "10": ten
    minute: min mins
    hour: h hr hrs
# Regular expressions that give a question's topic, each matched at the start of a word.
questions:
  actor: who|whose|responsib|actor|role|perform|person\b|in charge|owner|carries out|department
  system: system|tool|software|application|app\b|program|platform|where\b.*\b(done|recorded|entered|stored|kept|logged)
  documents: document|paper|forms?\b|files?\b|attachment
  deadline: deadline|how (long|soon|quickly|fast|much time|many (days|hours))|by when|time ?(limit|frame)|due\b|sla\b|duration
  branch: otherwise|else\b|branch|(what|where)\b.*\b(if|when)\b|if\b.*\b(what|where)\b|alternative|negative|(other|opposite) (case|outcome|path)
  next: next|after|follow|then\b|order of|sequence|lead|go(es)? (straight )?to|transition|skip
  conflict: contradict|conflict|inconsisten|discrepan|mismatch|correct|disagree|version|earlier|at first|which (one )?is (right|true)|two different
