# Model-written. It says only which words mean the same: what it lacks is undecided, never right.
#
# A line is a family of actions, and "|" parts its senses. Verbs of one sense agree. Verbs of one
# family may or may not. Verbs that share no family are other actions.
actions:
  - check, verify, verification, validate, inspect, examine, review, look at, look over, look through, go through, go over, vet, double check | test, try out, trial | audit | screen | read, study | proofread | confirm | look up | monitor, watch, track, observe | scan
  - assess, evaluate, appraise, grade, rate, judge, score | estimate | review | analyse, analyze, analysis, study | investigate, look into | diagnose, diagnosis, troubleshoot | consider | triage | measure | weigh | check, examine
  - match, compare, comparison, reconcile, reconciliation, cross check | check, verify
  - count, tally | calculate, compute, work out, figure out | add up, sum, total | estimate | determine
  - approve, authorise, authorize, authorisation, sign off, okay, ok, greenlight, sanction, grant | clear | allow, permit | release | confirm | accept | agree, agree on, settle on | endorse | certify | sign | pass
  - reject, decline, refuse, deny, denial, turn down | dismiss | veto | forbid, prohibit, ban | fail
  - sign, signature | countersign, co sign | stamp | seal | initial
  - send, sent, dispatch, despatch, send out, send off, transmit | ship, shipment, dispatch, send, sent | mail, post, send, sent | email, e mail, send, sent | forward, pass on | deliver, delivery | submit, submission, hand in, turn in, lodge, file | hand over, give, gave, given, hand, provide, supply | issue, hand out | distribute, circulate | transfer | present | share | upload | pass | fax | route
  - receive, get, got, obtain | accept, take in | collect, pick up, fetch | retrieve | download | arrive, arrival, come in, reach
  - gather, collect, compile, assemble, put together
  - return, send back, sent back, give back, ship back, hand back, bring back, brought back
  - create, creation, make, made, generate, produce, raise | open, create, set up | prepare, draft, draw up, write, wrote, written, compose, write up | issue | build, built, construct, assemble | design | develop | compile | formulate | fill in, fill out, fill, complete | add
  - record, register, registration, log, enter, entry, note, write down, key in, input, capture, document | book, post | save, store | file | enrol, enroll, sign up, register | write, wrote, written, write up | add | list
  - archive, file, file away | store, keep, kept, retain | save | shelve, put away, stow | back up | restock
  - update, amend, revise, revision, modify, modification, change, edit, alter, adjust | correct, fix, rectify, amend | rework, redo, rewrite | renew | upgrade
  - repair, fix, mend | restore | service, maintain | resolve, solve
  - replace, swap, exchange, substitute, swap out | change | switch
  - delete, deletion, remove, erase | discard, dispose, throw away, throw out, scrap, bin | destroy, shred, burn, incinerate | write off | purge, wipe | drop | clear
  - sabotage | damage, break, broke, broken | forge, falsify, fake | steal, stole | lose, lost | corrupt | tamper
  - ignore, disregard, overlook | skip, omit, bypass | forget, forgot | waive
  - cancel, cancellation, call off, void, annul | revoke, withdraw, withdrew, rescind, retract | terminate | abort, abandon | reverse, undo, roll back
  - start, begin, began, begun, commence, initiate, launch, kick off | open | trigger | resume, restart | activate, enable, turn on, switch on
  - finish, complete, completion, finalise, finalize, conclude, end, done, wrap up | close, closure | settle, resolve | succeed, success | fulfil, fulfill
  - stop, halt, cease | pause, suspend, hold | block, freeze, froze, frozen | lock | deactivate, disable, turn off, switch off, shut down | withhold | close
  - postpone, defer, delay, put off | reschedule | extend, prolong | wait, wait for, await
  - request, ask, ask for | apply for, application | order | demand, require | claim | inquire, enquire, query | invite, invitation | seek
  - notify, notification, inform, tell, told, advise, alert | warn | remind | report | announce | contact | explain, explanation, clarify | brief | update | communicate | acknowledge, confirm | describe | present | email
  - call, phone, ring, telephone, call up, ring up | contact | interview | meet, met | talk, speak, discuss | consult | negotiate
  - reply, respond, response, answer
  - publish, publication, post, put up | advertise | announce | release | display, show | deploy, roll out | upload | disclose
  - hide, conceal | unpublish, take down | redact, mask
  - propose, proposal, suggest, offer | recommend | present | nominate | quote
  - choose, chose, chosen, choice, select, pick | shortlist | decide, decision, determine | set, define, establish, specify, determine, fix | identify | appoint
  - find, found, locate | search, look for, seek | look up | identify, detect, discover
  - book, reserve | schedule, arrange, plan, organise, organize, set up
  - set up, configure, setup | install | prepare, ready, get ready | provision | calibrate
  - assign, allocate, allot | delegate | appoint | route | transfer | escalate | refer
  - pay, paid, payment, settle, remit, pay out, disburse | transfer, wire | credit | refund, reimburse, repay, repaid, pay back | deposit | compensate | top up
  - charge, debit | bill, invoice | deduct | withdraw, withdrew | fine
  - buy, bought, purchase, procure, acquire | order | rent, lease
  - sell, sold | resell, resold | auction
  - lend, lent
  - borrow
  - increase, raise, boost | extend | double | add
  - decrease, reduce, reduction, lower, cut | shorten | discount | halve | subtract
  - hire, recruit, employ | onboard | admit, admission | promote
  - fire, dismiss, sack, lay off | discharge | demote | expel
  - pack, package, pack up, box | wrap | bag | seal | label, tag, mark
  - unpack, unbox, unwrap | open | unlock | unload, offload
  - load
  - move, transport, carry, transfer, relocate | bring, brought | deliver, delivery
  - print, print out | copy, duplicate, photocopy | scan, digitise, digitize
  - attach, enclose, append | add, include, insert | link, connect | merge, combine, consolidate, join
  - split, divide, separate | detach, disconnect | exclude | sort, classify, categorise, categorize
  - import
  - export
  - encrypt
  - decrypt
  - clean, wash | sterilise, sterilize, disinfect, sanitise, sanitize
  - train, teach, taught, instruct, coach | brief
  - log in, log on, sign in, login | check in
  - log out, log off, sign out, logout | check out
  - translate | convert
  - conduct, hold, held, perform, carry out, run, do, execute
# What these verbs mean depends on the kind of their object. With any other, they have no synonym.
ambiguous:
  raise: {create: paperwork, increase: quantities}
  open, set up: {create: paperwork, configure: things, arrange: meetings}
  make, made: {generate: paperwork, perform: meetings}
  enter, capture, note: {record: paperwork}
  file: {submit: complaints}
  post: {publish: notices}
  fix: {repair: things, rectify: paperwork}
  settle: {pay: debts, resolve: complaints}
  withdraw, withdrew: {revoke: paperwork}
  dismiss, fire, discharge: {sack: people}
  transfer: {wire: debts, move: things}
  assemble: {build: things, compile: paperwork}
  charge: {debit: payers}
  prepare: {draft: paperwork, ready: things}
  collect: {gather: paperwork, pick up: things}
  resolve: {solve: complaints}
  hold, held, run: {conduct: meetings}
paperwork: account, application, bill, case, claim, complaint, contract, data, details, document,
  error, form, incident, invoice, letter, list, note, offer, order, payment, plan, quote, receipt,
  record, refund, report, request, requisition, result, return, schedule, ticket, time, voucher
notices: advert, ad, advertisement, job, notice, opening, result, vacancy
complaints: appeal, application, case, claim, complaint, dispute, incident, issue, problem, ticket
debts: amount, balance, bill, debt, fee, funds, invoice, money, payment, refund, salary, sum
quantities: budget, fee, level, limit, pressure, price, rate, rent, salary, temperature, wage
meetings: appointment, assessment, audit, call, check, inspection, interview, meeting, onboarding,
  repair, review, session, test, training, visit, work
things: box, car, computer, defect, device, equipment, fault, goods, item, laptop, machine, parcel,
  part, phone, printer, product, server, stock, workstation
payers: account, card, client, customer, guest
people: accountant, agent, analyst, assistant, auditor, cashier, clerk, courier, customer, developer,
  director, driver, employee, engineer, guest, inspector, manager, nurse, officer, operator, patient,
  receptionist, recruiter, specialist, student, teacher, user, worker
# After these, "into" is "in".
placing: enter, record, log, register, input, key in, write, put, place, insert, load, save
# A statement with one of these does not say that it is so.
unreal: will, must, should
# These say little by themselves, so the action may be in their object: "perform a check".
light: do, make, made, perform, conduct, carry out, run, execute, undertake, give
# These can stand for many actions, so they are never taken for another one.
vague: have, take, get, put, go, see, hold, handle, process, deal, work, use, provide, ensure, manage,
  let, look, bring, keep
particles: up, down, in, out, on, off, back, away, over, through, against
# The first of each says the opposite of the others, as "declined" does of "not accepted".
contraries:
  accept: reject, decline, refuse, turn down
  approve: reject, decline, refuse, deny, turn down
  pass: fail
  succeed: fail, failure
  available: missing, lacking
  present: missing, absent
  correct: wrong
  match: differ, mismatch
synonyms:
  - store, shop
  - customer, client, shopper
  - supplier, vendor
  - buyer, purchaser
  - employee, worker, staffer
  - candidate, applicant
  - lawyer, attorney, solicitor, counsel
  - doctor, physician
  - head, chief
  - lead, leader
  - boss, supervisor
  - representative, rep
  - administrator, admin
  - requester, requestor
  - technician, tech
  - repairer, repairman
  - storekeeper, storeman
  - company, firm
  - department, dept
  - finance, financial
  - invoice, bill
  - contract, agreement
  - parcel, package
  - goods, merchandise
  - item, product
  - advert, advertisement, ad
  - quote, quotation
  - reply, response, answer
  - fault, defect
  - faulty, defective
  - error, mistake
  - salary, pay, wage
  - money, funds
  - amount, sum, total
  - warranty, guarantee
  - paper, document, paperwork, documentation
  - photo, photograph, picture
  - car, automobile
  - lorry, truck
  - phone, telephone
  - medicine, medication, drug
  - specification, spec
  - information, info, details
  - laboratory, lab
  - cv, resume, résumé
  - till, checkout
  - refusal, rejection, denial
  - approval, authorisation, authorization
  - voucher, coupon
  - vacancy, opening
  - licence, license
  - cheque, check
  - catalogue, catalog
  - program, programme
  - centre, center
  - website, site
  - correct, right, accurate
  - satisfied, happy
  - dissatisfied, unhappy
  - large, big
  - late, overdue
  - enough, sufficient
  - immediately, instantly
  - needed, required, necessary
# Each is read as its key.
aliases:
  hr: human resources
  it: information technology
  email: e mail
  cv: curriculum vitae
  purchase order: po
  chief executive officer: ceo, chief executive
  chief financial officer: cfo
  quality assurance: qa
  accounts payable: ap
  id: identification
  immediately: at once, right away, straight away
# A name may end in one of these and name the same thing: "CRM system".
generic_actor: department
generic_system: system, software, application, app, tool, platform, program
generic_documents: document, form
generic_deadline: time
# A name with one of these is another person or thing.
qualifiers: deputy, vice, assistant, former, ex, acting, interim, junior, senior, chief, trainee, sub,
  co, previous, future, old, fake, forged, draft, copy, duplicate, test, other, another
# A step that is named only with these frames the flow, and claims nothing.
frames: start, begin, end, finish, process, fork, split, join, merge, parallel, gateway
unspoken: a, an, the, is, are, was, were, be, been, being, has, have, had, does, did, will, its, their,
  his, her, our, your, my, herself, himself, itself, that, this, then, than, if, when, whether,
  otherwise, there, please, we, must, should, gets, successfully
# Prepositions, by the part that they give to the words after them.
roles:
  to: to, into, onto
  from: from
  before: before, until, till, prior to, ahead of
  after: after, following
  by: by
  of: of
  with: in, on, at, for, with, within, via, using, against, about, upon, through, per, as
# Which of the role `with` can stand for one another, or for those of another role.
interchangeable:
  - in, on, at, within, upon
  - in, on, via, using, through
  - with, by, via, using, through
  - with, against
  - of, about, on
  - of, for
  - of, in, at
