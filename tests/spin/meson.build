# Each search is the model, the verdict, and the parameters that the model explains.
two_way = ['MESSAGES=2', 'REPLIES=1', 'PAYLOAD=0', 'BREAKS=1', 'CROWDED=1', 'SILENT=0']
one_way = ['MESSAGES=2', 'REPLIES=0', 'PAYLOAD=0', 'BREAKS=2', 'CROWDED=1', 'SILENT=0']
transfer = ['MESSAGES=1', 'REPLIES=0', 'PAYLOAD=2', 'BREAKS=2', 'CROWDED=1', 'SILENT=0']
silent = ['MESSAGES=1', 'REPLIES=1', 'PAYLOAD=2', 'BREAKS=1', 'CROWDED=0', 'SILENT=1']
searches = {
  'messages-both-ways': ['sessions', 'errors: 0', two_way],
  'messages-across-two-breaks': ['sessions', 'errors: 0', one_way],
  'a-transfer-across-two-breaks': ['sessions', 'errors: 0', transfer],
  'a-break-that-one-end-misses': ['sessions', 'errors: 0', silent],
  'no-deadlock-at-the-ceiling': ['slots', 'errors: 0', []],
}

# Each flaw is tried in a search that passes without it.
wrong = 'assertion violated'
endless = 'acceptance cycle'
flaws = {
  'NO_REPLAY': ['sessions', wrong, one_way],
  'STALE_COUNT': ['sessions', wrong, one_way],
  'REPLAY_AT_BACK': ['sessions', wrong, one_way],
  'FORGETS_PROPOSAL': ['sessions', wrong, transfer],
  'FORGETS_CUT': ['sessions', endless, transfer],
  'NO_LAST_ACK': ['sessions', wrong, one_way],
  'NO_QUANTUM': ['sessions', endless, one_way],
  'BOTH_YIELD': ['sessions', endless, two_way],
  'IGNORES_RIVAL': ['sessions', endless, silent],
  'EVICTS_FOR_ITSELF': ['slots', endless, []],
  'AWAITS_DRAIN': ['slots', endless, []],
  'AWAITS_DIAL': ['slots', endless, []],
  'NO_TURNS': ['slots', endless, []],
}
foreach flaw, search : flaws
  name = 'catches-' + flaw.to_lower().replace('_', '-')
  searches += {name: [search[0], search[1], search[2] + ['FLAW=' + flaw]]}
endforeach

foreach name, search : searches
  arguments = [search[0], search[1]]
  foreach definition : search[2]
    arguments += '-D' + definition
  endforeach
  test('spin-' + name, find_program('check'), args: arguments, suite: 'native', timeout: 300)
endforeach
