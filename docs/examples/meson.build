# Built here to be checked with the rest. The tests build them again, against the installed library.
foreach name : ['hello', 'blocks', 'store', 'stream']
  executable(name, name + '.c', dependencies: [weir_dep, threads])
endforeach
