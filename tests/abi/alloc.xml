<abi-corpus version='2.1' architecture='elf-amd-x86_64'>
  <elf-function-symbols>
    <elf-symbol name='weir_allocate' version='WEIR_ALLOC_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_allocator_close' version='WEIR_ALLOC_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_allocator_last_error' version='WEIR_ALLOC_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_allocator_open' version='WEIR_ALLOC_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_free' version='WEIR_ALLOC_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <abi-instr address-size='64' path='abi-alloc-unity0.cpp' language='LANG_C_plus_plus_14'>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <enum-decl name='weir_status' id='4b853426'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='WEIR_OK' value='0'/>
      <enumerator name='WEIR_AGAIN' value='-1'/>
      <enumerator name='WEIR_ERR_INVALID' value='-2'/>
      <enumerator name='WEIR_ERR_NO_MEMORY' value='-3'/>
      <enumerator name='WEIR_ERR_LIMIT' value='-4'/>
      <enumerator name='WEIR_ERR_UNSUPPORTED' value='-5'/>
      <enumerator name='WEIR_ERR_SYSTEM' value='-6'/>
      <enumerator name='WEIR_ERR_UNREACHABLE' value='-7'/>
      <enumerator name='WEIR_ERR_PEER_LOST' value='-8'/>
      <enumerator name='WEIR_ERR_PEER_CLOSED' value='-9'/>
      <enumerator name='WEIR_ERR_PROTOCOL' value='-10'/>
      <enumerator name='WEIR_ERR_ACCESS' value='-11'/>
      <enumerator name='WEIR_ERR_TRUNCATED' value='-12'/>
      <enumerator name='WEIR_ERR_CANCELED' value='-13'/>
      <enumerator name='WEIR_ERR_TIMEOUT' value='-14'/>
      <enumerator name='WEIR_ERR_NOT_FOUND' value='-15'/>
      <enumerator name='WEIR_ERR_PARTIAL' value='-16'/>
      <enumerator name='WEIR_STATUS_RANGE_' value='-2147483647'/>
    </enum-decl>
    <class-decl name='weir_allocator_options' size-in-bits='192' is-struct='yes' visibility='default' id='af971c81'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='flags' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='node' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__uint64_t' type-id='f0981eeb' id='8910171f'/>
    <typedef-decl name='size_t' type-id='f0981eeb' id='b59d7dce'/>
    <typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
    <typedef-decl name='weir_allocator' type-id='68e2525c' id='f20ad58d'/>
    <typedef-decl name='weir_allocator_options' type-id='af971c81' id='636d8078'/>
    <typedef-decl name='weir_context' type-id='f41431ea' id='9dc7278b'/>
    <typedef-decl name='weir_status' type-id='4b853426' id='532aaffa'/>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='9cac1fee'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eeb'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <qualified-type-def type-id='636d8078' const='yes' id='fef6a368'/>
    <pointer-type-def type-id='fef6a368' size-in-bits='64' id='a04300e6'/>
    <pointer-type-def type-id='48b5725f' size-in-bits='64' id='eaa32e2f'/>
    <pointer-type-def type-id='eaa32e2f' size-in-bits='64' id='63e171df'/>
    <pointer-type-def type-id='f20ad58d' size-in-bits='64' id='a55a481a'/>
    <pointer-type-def type-id='a55a481a' size-in-bits='64' id='7d1fa390'/>
    <pointer-type-def type-id='9dc7278b' size-in-bits='64' id='fe9d7f48'/>
    <class-decl name='weir_context' is-struct='yes' visibility='default' is-declaration-only='yes' id='f41431ea'/>
    <type-decl name='void' id='48b5725f'/>
    <class-decl name='weir_allocator' is-struct='yes' visibility='default' is-declaration-only='yes' id='68e2525c'/>
    <function-decl name='weir_allocator_open' mangled-name='weir_allocator_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_allocator_open@@WEIR_ALLOC_1.0'>
      <parameter type-id='fe9d7f48' name='context'/>
      <parameter type-id='a04300e6' name='options'/>
      <parameter type-id='7d1fa390' name='allocator'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_allocator_close' mangled-name='weir_allocator_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_allocator_close@@WEIR_ALLOC_1.0'>
      <parameter type-id='a55a481a' name='allocator'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_allocate' mangled-name='weir_allocate' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_allocate@@WEIR_ALLOC_1.0'>
      <parameter type-id='a55a481a' name='allocator'/>
      <parameter type-id='b59d7dce' name='length'/>
      <parameter type-id='b59d7dce' name='alignment'/>
      <parameter type-id='63e171df' name='memory'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_free' mangled-name='weir_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_free@@WEIR_ALLOC_1.0'>
      <parameter type-id='a55a481a' name='allocator'/>
      <parameter type-id='eaa32e2f' name='memory'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_allocator_last_error' mangled-name='weir_allocator_last_error' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_allocator_last_error@@WEIR_ALLOC_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
</abi-corpus>
