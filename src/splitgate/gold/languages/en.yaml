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
  also: ["It also goes to this step: {target}."]
  instead: ["Or it goes to this step instead: {target}."]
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
  filler: a an the is are was were be been being has have had do does did will its to of in on
    at by for with and or if when that this than then within s otherwise
  negation: not no never without cannot neither nor non nothing none nobody false
  failure: fail failure reject refuse deny decline missing cancel
  success: done complete finish succeed success approve accept
  negating_prefixes: un in im non dis ir il
  affirmative: yes true
  negative: no false
  unknown: [unknown, none, "null", n/a, not specified, not stated, not mentioned, unspecified, tbd,
    otherwise, else]
  # Regular expressions for more ways to leave a fact empty. As conditions, these do say something.
  absent:
    - "no|false|nil|na|unclear|undefined|to be (determined|confirmed|clarified)"
    - "(not|none) (given|provided|known|applicable|available|defined|set|named|specified|stated|\
      mentioned)( in the \\w+)?"
    - "(no|unknown|unspecified) (one|actor|system|deadline|documents?|step|outcome|branch)"
  joining: {and: and, or: or}
# How proof.py rewords a fact, and how it breaks one.
controls: {padded: "the {}", seconds: "within {:f} seconds", action: Sabotage Ignore, deputy: "Deputy {}",
  other: "Former {}", late: "after {}", negated: "not {}"}
# What values.py reads. The names of numbers, months, currencies and units come from CLDR.
values:
  comparisons:
    ">": over, above, more, greater, exceed, exceeds, exceeding, higher, larger, bigger, longer,
      in excess of
    "<": under, below, less, fewer, lower, smaller, shorter
    "≥": at least
    "≤": at most
    "=": equal, equals, exactly
  # These compare only when a value follows.
  bounds:
    ">": after, later, beyond, past
    "<": before, earlier, sooner, prior to
    "≥": minimum, min
    "≤": within, up to, until, till, maximum, max
    "≈": about, around, roughly, approximately, approx
  date_bounds: {"≤": "by, on or before", "≥": "from, since, on or after"}
  trailing:
    "≥": or more, or above, or over, or higher, or greater, or later, or longer, and above,
      and over, and up, at least, minimum, at the earliest
    "≤": or less, or fewer, or below, or under, or lower, or earlier, or sooner, and below,
      and under, at most, maximum, max, at the latest
  negation: {not: "not, no"}
  between: {"": "than, to, of, a, an, the"}
  joining: {and: and, or: or}
  articles: {"1": "a, an"}
  minus: {"-": "minus, negative"}
  fractions: {"0.5": half, "0.25": "quarter, quarters"}
  multiples:
    {"12": dozen, "100": hundred, "1e3": "thousand, k", "1e6": "million, mn, mln", "1e9": "billion, bn"}
  seconds:
    "1": second, seconds, sec, secs
    "60": minute, minutes, min, mins
    "3600": hour, hours, h, hr, hrs
    "86400": day, days, d
    "604800": week, weeks, wk, wks
    "1209600": fortnight
  months: {"1": "month, months", "12": "year, years, yr, yrs"}
  halved: {}
  spans: {}
  collective: {}
  calendars: {working: "working, business", "": calendar}
  clock: {"12:00": "noon, midday", "00:00": midnight}
  percent: {"%": "percent, per cent"}
  currencies:
    USD: dollar, dollars, usd
    EUR: euro, euros, eur
    GBP: pound, pounds, pounds sterling, gbp
    RUB: ruble, rubles, rouble, roubles, rub
    JPY: yen, jpy
    CNY: yuan, cny
  units: {liter: "litre, litres", meter: "metre, metres", kilogram: "kilo, kilos", pound: lbs,
    metric_ton: "tonne, tonnes"}
# Regular expressions that give a question's topic, each matched at the start of a word.
questions:
  actor: who(m|se)?\b|responsib|actor|role|perform(s|er)|person\b|in charge|owner|carries out|department|(which|what) (team|employee)
  system: system|tool|software|application|app\b|program|platform|where\b(?!.*\b(go|goes|leads?|next|proceed|continue|if)\b)
  documents: document|paper|forms?\b|files?\b|attachment
  deadline: deadline|how (long|soon|quickly|fast|much time|many (days|hours))|by when|when (must|should)|time ?(limit|frame|line|constraint)|timing|due\b|sla\b|duration
  branch: otherwise|(?<!who )else\b(?!\.)|branch|(what|where)\b.*\b(if|when)\b(?! \w+ing\b)|if\b.*\b(what|where|not)\b|alternative|negative|(other|opposite|no|false)\W+(case|outcome|path|option)
  entry: (what|which) (condition|case|circumstance)|leads? (to|here)|reach|trigger|when (does|is)
  next: next|after|follow|then\b|order of|sequence|lead|go(es)? (straight )?to|transition|skip
  conflict: contradict|conflict|inconsisten|discrepan|mismatch|correct(ion|ed)|disagree|earlier|at first|(first|initially) said|which (\w+ ){0,3}is (right|true|correct|meant)|two (different|versions)
  doubt: correct|right\b|confirm|keep|really|sure\b|version
