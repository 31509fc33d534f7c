# Name: the verdict, then the parameters that links.pml explains.
parameters = ['WORKERS', 'MESSAGES', 'GENERATIONS', 'MISHAPS', 'CROWDED', 'FLAW']
searches = {
  'order-across-evictions': ['errors: 0', [2, 2, 1, 1, 1, 0]],
  'lost-and-repeated-datagrams': ['errors: 0', [2, 1, 1, 2, 1, 0]],
  'stale-dials': ['errors: 0', [2, 1, 2, 1, 0, 0]],
  'three-full-caches': ['errors: 0', [3, 1, 1, 0, 0, 0]],
  'catches-an-abandoned-greeting': ['assertion violated', [2, 1, 1, 1, 1, 'ABANDONS_GREETING']],
  'catches-an-early-close': ['assertion violated', [2, 1, 1, 0, 1, 'CLOSES_AT_OWN_BYE']],
  'catches-a-replaced-link': ['assertion violated', [2, 2, 2, 0, 1, 'REPLACES_LEAVING']],
  'catches-a-deadlock': ['acceptance cycle', [3, 1, 1, 0, 0, 'EVICTS_FOR_ITSELF']],
}

foreach name, search : searches
  arguments = [search[0]]
  foreach i : range(parameters.length())
    arguments += '-D@0@=@1@'.format(parameters[i], search[1][i])
  endforeach
  test('spin-' + name, find_program('check'), args: arguments, suite: 'native', timeout: 300)
endforeach
