# It defines a few calls of libibverbs, ahead of the model's.
test('verbs-arp', executable('verbs-arp-tests', 'arp_test.cpp', 'neighbour_table.cpp',
    dependencies: fabric, export_dynamic: true),
  suite: 'model', kwargs: on_model)
