# The types are read from debugging information, which `tests/run --sanitize address` has.
if get_option('debug') and is_variable('weir_alloc')
  test('abi', find_program('check'), args: [libweir, transports[-1], weir_alloc], suite: 'native', timeout: 300)
endif
