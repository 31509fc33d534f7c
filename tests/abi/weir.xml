<abi-corpus version='2.1' architecture='elf-amd-x86_64'>
  <elf-function-symbols>
    <elf-symbol name='weir_address_from_text' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_address_to_text' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_arm' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_atomic' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_cancel' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_context_close' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_context_open' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_flush' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_get' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_getv' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_last_error' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_peer_add' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_peer_add_by_name' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_peer_admit' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_peer_disconnect' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_peer_query' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_peer_release' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_peer_retain' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_peer_set_user' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_pin_close' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_pin_open' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_poll' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_probe' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_put' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_putv' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_receive' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_receive_claimed' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_receivev' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_region_close' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_region_key' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_region_open' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_region_post_close' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_region_query' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_report_host' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_report_plan' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_report_process' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_send' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_sendv' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_status_name' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_version' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_wait' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_wake' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_worker_address' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_worker_close' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_worker_counter' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_worker_descriptor' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_worker_open' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='weir_worker_port' version='WEIR_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <abi-instr address-size='64' path='abi-weir-unity0.cpp' language='LANG_C_plus_plus_14'>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='512' id='59daf3ef'>
      <subrange length='64' type-id='f0981eeb' id='b10be967'/>
    </array-type-def>
    <enum-decl name='weir_atomic_op' id='eecb6b81'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='WEIR_ATOMIC_ADD' value='0'/>
      <enumerator name='WEIR_ATOMIC_MIN' value='1'/>
      <enumerator name='WEIR_ATOMIC_MAX' value='2'/>
      <enumerator name='WEIR_ATOMIC_AND' value='3'/>
      <enumerator name='WEIR_ATOMIC_OR' value='4'/>
      <enumerator name='WEIR_ATOMIC_XOR' value='5'/>
      <enumerator name='WEIR_ATOMIC_SWAP' value='6'/>
      <enumerator name='WEIR_ATOMIC_COMPARE_SWAP' value='7'/>
      <enumerator name='WEIR_ATOMIC_LOAD' value='8'/>
      <enumerator name='WEIR_ATOMIC_LOGICAL_AND' value='9'/>
      <enumerator name='WEIR_ATOMIC_LOGICAL_OR' value='10'/>
      <enumerator name='WEIR_ATOMIC_LOGICAL_XOR' value='11'/>
    </enum-decl>
    <enum-decl name='weir_log_level' id='fe7d4663'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='WEIR_LOG_ERROR' value='0'/>
      <enumerator name='WEIR_LOG_WARNING' value='1'/>
      <enumerator name='WEIR_LOG_INFO' value='2'/>
      <enumerator name='WEIR_LOG_DEBUG' value='3'/>
      <enumerator name='WEIR_LOG_RANGE_' value='2147483647'/>
    </enum-decl>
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
    <enum-decl name='weir_type' id='fe9b8bd4'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='WEIR_INT32' value='0'/>
      <enumerator name='WEIR_UINT32' value='1'/>
      <enumerator name='WEIR_INT64' value='2'/>
      <enumerator name='WEIR_UINT64' value='3'/>
      <enumerator name='WEIR_FLOAT' value='4'/>
      <enumerator name='WEIR_DOUBLE' value='5'/>
    </enum-decl>
    <type-decl name='int' size-in-bits='32' id='95e97e5e'/>
    <type-decl name='long int' size-in-bits='64' id='95e97e5f'/>
    <class-decl name='iovec' size-in-bits='128' is-struct='yes' visibility='default' id='0f042891'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='iov_base' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='iov_len' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_address' size-in-bits='512' is-struct='yes' visibility='default' id='e1f74771'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='bytes' type-id='b4ced8f2' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_atomic_args' size-in-bits='320' is-struct='yes' visibility='default' id='52a645fe'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='op' type-id='1e38538d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='type' type-id='55f74d70' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='operand' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='compare' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='fetched' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_completion' size-in-bits='768' is-struct='yes' visibility='default' id='a4fcd0ed'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='status' type-id='532aaffa' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='label' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='kind' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='peer' type-id='a83af9dc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='tag' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='data' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='length' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='full_length' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='buffer' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='error' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='peer_user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='reserved' type-id='81bb0de7' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_context_options' size-in-bits='256' is-struct='yes' visibility='default' id='799f2e4b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='settings' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='log' type-id='49ee452f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='log_user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_job' size-in-bits='256' is-struct='yes' visibility='default' id='b3d6688a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='ranks' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='ranks_per_node' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='transport' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_message' size-in-bits='448' is-struct='yes' visibility='default' id='27deddea'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='peer' type-id='a83af9dc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='tag' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='data' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='length' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='flags' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='claim' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_options' size-in-bits='384' is-struct='yes' visibility='default' id='0c16a117'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='label' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='ignore' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='data' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='min_space' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='timeout_ms' type-id='9da381c4' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_peer_info' size-in-bits='1664' is-struct='yes' visibility='default' id='a68014f8'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='address' type-id='bff505e8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='incarnation' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='transport' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='flags' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='network_address' type-id='59daf3ef' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='bytes_sent' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='bytes_received' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='errors' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1536'>
        <var-decl name='messages_waiting' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1600'>
        <var-decl name='operations' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_pin_options' size-in-bits='128' is-struct='yes' visibility='default' id='81f6d0ab'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='flags' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_region_info' size-in-bits='448' is-struct='yes' visibility='default' id='b912f260'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='puts' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='gets' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='atomics' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='bytes_written' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='bytes_read' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='refusals' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_region_options' size-in-bits='384' is-struct='yes' visibility='default' id='c9a4a142'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='flags' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='key' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='base' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='guard' type-id='713a56f5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='guard_mask' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_worker_options' size-in-bits='192' is-struct='yes' visibility='default' id='7ab0f22c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='flags' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='listen' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int64_t' type-id='95e97e5f' id='0c9942d2'/>
    <typedef-decl name='__uint16_t' type-id='f0981eec' id='253c2d2a'/>
    <typedef-decl name='__uint32_t' type-id='f0981eed' id='62f1140c'/>
    <typedef-decl name='__uint64_t' type-id='f0981eeb' id='8910171f'/>
    <typedef-decl name='__uint8_t' type-id='002ac4a6' id='c51d6389'/>
    <typedef-decl name='int64_t' type-id='0c9942d2' id='9da381c4'/>
    <typedef-decl name='size_t' type-id='f0981eeb' id='b59d7dce'/>
    <typedef-decl name='uint16_t' type-id='253c2d2a' id='149c6638'/>
    <typedef-decl name='uint32_t' type-id='62f1140c' id='8f92235e'/>
    <typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
    <typedef-decl name='uint8_t' type-id='c51d6389' id='b96825af'/>
    <typedef-decl name='weir_address' type-id='e1f74771' id='bff505e8'/>
    <typedef-decl name='weir_atomic_args' type-id='52a645fe' id='9e37ee3b'/>
    <typedef-decl name='weir_atomic_op' type-id='eecb6b81' id='1e38538d'/>
    <typedef-decl name='weir_completion' type-id='a4fcd0ed' id='66f24f06'/>
    <typedef-decl name='weir_context' type-id='f41431ea' id='9dc7278b'/>
    <typedef-decl name='weir_context_options' type-id='799f2e4b' id='cc733a82'/>
    <typedef-decl name='weir_job' type-id='b3d6688a' id='c15dcf5b'/>
    <typedef-decl name='weir_log_function' type-id='991d0243' id='49ee452f'/>
    <typedef-decl name='weir_log_level' type-id='fe7d4663' id='ead3428f'/>
    <typedef-decl name='weir_message' type-id='27deddea' id='09968bcf'/>
    <typedef-decl name='weir_options' type-id='0c16a117' id='417d4d46'/>
    <typedef-decl name='weir_peer' type-id='9c313c2d' id='a83af9dc'/>
    <typedef-decl name='weir_peer_info' type-id='a68014f8' id='17fcbae1'/>
    <typedef-decl name='weir_pin' type-id='e797530a' id='5b05ae37'/>
    <typedef-decl name='weir_pin_options' type-id='81f6d0ab' id='cf5414c6'/>
    <typedef-decl name='weir_region' type-id='85715b4b' id='b39cf8ac'/>
    <typedef-decl name='weir_region_info' type-id='b912f260' id='31552cb1'/>
    <typedef-decl name='weir_region_options' type-id='c9a4a142' id='33e48bd1'/>
    <typedef-decl name='weir_status' type-id='4b853426' id='532aaffa'/>
    <typedef-decl name='weir_type' type-id='fe9b8bd4' id='55f74d70'/>
    <typedef-decl name='weir_worker' type-id='d758e3c9' id='d20ed0b6'/>
    <typedef-decl name='weir_worker_options' type-id='7ab0f22c' id='f72e3def'/>
    <array-type-def dimensions='1' type-id='9c313c2d' size-in-bits='64' id='81bb0de7'>
      <subrange length='1' type-id='f0981eeb' id='52f813b4'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='b96825af' size-in-bits='512' id='b4ced8f2'>
      <subrange length='64' type-id='f0981eeb' id='b10be967'/>
    </array-type-def>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='9cac1fee'/>
    <type-decl name='unsigned char' size-in-bits='8' id='002ac4a6'/>
    <type-decl name='unsigned int' size-in-bits='32' id='f0981eed'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eeb'/>
    <type-decl name='unsigned short int' size-in-bits='16' id='f0981eec'/>
    <pointer-type-def type-id='a84c031d' size-in-bits='64' id='26a90f95'/>
    <pointer-type-def type-id='26a90f95' size-in-bits='64' id='9b23c9ad'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <qualified-type-def type-id='80f4b756' const='yes' id='b99c00c9'/>
    <pointer-type-def type-id='b99c00c9' size-in-bits='64' id='13956559'/>
    <qualified-type-def type-id='0f042891' const='yes' id='fb4943b2'/>
    <pointer-type-def type-id='fb4943b2' size-in-bits='64' id='2c556848'/>
    <qualified-type-def type-id='9c313c2d' const='yes' id='c3b7ba7d'/>
    <pointer-type-def type-id='c3b7ba7d' size-in-bits='64' id='713a56f5'/>
    <qualified-type-def type-id='bff505e8' const='yes' id='d0aa44f8'/>
    <pointer-type-def type-id='d0aa44f8' size-in-bits='64' id='4e0a5696'/>
    <qualified-type-def type-id='9e37ee3b' const='yes' id='47f338ab'/>
    <pointer-type-def type-id='47f338ab' size-in-bits='64' id='c4e1f313'/>
    <qualified-type-def type-id='cc733a82' const='yes' id='33b7bd52'/>
    <pointer-type-def type-id='33b7bd52' size-in-bits='64' id='e23f43e8'/>
    <qualified-type-def type-id='c15dcf5b' const='yes' id='a1c5df0b'/>
    <pointer-type-def type-id='a1c5df0b' size-in-bits='64' id='cb7e40f3'/>
    <qualified-type-def type-id='417d4d46' const='yes' id='6d415296'/>
    <pointer-type-def type-id='6d415296' size-in-bits='64' id='b9d53df4'/>
    <qualified-type-def type-id='cf5414c6' const='yes' id='a555c0d6'/>
    <pointer-type-def type-id='a555c0d6' size-in-bits='64' id='41feccb4'/>
    <qualified-type-def type-id='b39cf8ac' const='yes' id='ddfebf9c'/>
    <pointer-type-def type-id='ddfebf9c' size-in-bits='64' id='2e07cb82'/>
    <qualified-type-def type-id='33e48bd1' const='yes' id='f3f749c1'/>
    <pointer-type-def type-id='f3f749c1' size-in-bits='64' id='f9495cf1'/>
    <qualified-type-def type-id='f72e3def' const='yes' id='54412fdf'/>
    <pointer-type-def type-id='54412fdf' size-in-bits='64' id='979e7eaf'/>
    <pointer-type-def type-id='95e97e5e' size-in-bits='64' id='7292109c'/>
    <pointer-type-def type-id='b59d7dce' size-in-bits='64' id='78c01427'/>
    <pointer-type-def type-id='149c6638' size-in-bits='64' id='8a121f49'/>
    <pointer-type-def type-id='9c313c2d' size-in-bits='64' id='5d6479ae'/>
    <pointer-type-def type-id='dca408c7' size-in-bits='64' id='991d0243'/>
    <pointer-type-def type-id='48b5725f' size-in-bits='64' id='eaa32e2f'/>
    <pointer-type-def type-id='bff505e8' size-in-bits='64' id='db2f6699'/>
    <pointer-type-def type-id='66f24f06' size-in-bits='64' id='f91219ed'/>
    <pointer-type-def type-id='9dc7278b' size-in-bits='64' id='fe9d7f48'/>
    <pointer-type-def type-id='fe9d7f48' size-in-bits='64' id='33ef8746'/>
    <pointer-type-def type-id='09968bcf' size-in-bits='64' id='079df488'/>
    <pointer-type-def type-id='a83af9dc' size-in-bits='64' id='46a9a703'/>
    <pointer-type-def type-id='17fcbae1' size-in-bits='64' id='f5bc9e4e'/>
    <pointer-type-def type-id='5b05ae37' size-in-bits='64' id='18c2f5b8'/>
    <pointer-type-def type-id='18c2f5b8' size-in-bits='64' id='8ce894d6'/>
    <pointer-type-def type-id='b39cf8ac' size-in-bits='64' id='2606c88b'/>
    <pointer-type-def type-id='2606c88b' size-in-bits='64' id='7dadd573'/>
    <pointer-type-def type-id='31552cb1' size-in-bits='64' id='2b295626'/>
    <pointer-type-def type-id='d20ed0b6' size-in-bits='64' id='15b5bd41'/>
    <pointer-type-def type-id='15b5bd41' size-in-bits='64' id='98192f71'/>
    <class-decl name='weir_context' is-struct='yes' visibility='default' is-declaration-only='yes' id='f41431ea'/>
    <class-decl name='weir_region' is-struct='yes' visibility='default' is-declaration-only='yes' id='85715b4b'/>
    <class-decl name='weir_worker' is-struct='yes' visibility='default' is-declaration-only='yes' id='d758e3c9'/>
    <type-decl name='void' id='48b5725f'/>
    <function-decl name='weir_last_error' mangled-name='weir_last_error' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_last_error@@WEIR_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='weir_version' mangled-name='weir_version' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_version@@WEIR_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='weir_status_name' mangled-name='weir_status_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_status_name@@WEIR_1.0'>
      <parameter type-id='532aaffa' name='status'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='weir_send' mangled-name='weir_send' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_send@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='a83af9dc' name='to'/>
      <parameter type-id='9c313c2d' name='tag'/>
      <parameter type-id='eaa32e2f' name='buffer'/>
      <parameter type-id='b59d7dce' name='length'/>
      <parameter type-id='eaa32e2f' name='user'/>
      <parameter type-id='b9d53df4' name='given'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_sendv' mangled-name='weir_sendv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_sendv@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='a83af9dc' name='to'/>
      <parameter type-id='9c313c2d' name='tag'/>
      <parameter type-id='2c556848' name='segments'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='eaa32e2f' name='user'/>
      <parameter type-id='b9d53df4' name='given'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_receive' mangled-name='weir_receive' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_receive@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='a83af9dc' name='from'/>
      <parameter type-id='9c313c2d' name='tag'/>
      <parameter type-id='eaa32e2f' name='buffer'/>
      <parameter type-id='b59d7dce' name='length'/>
      <parameter type-id='eaa32e2f' name='user'/>
      <parameter type-id='b9d53df4' name='given'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_receivev' mangled-name='weir_receivev' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_receivev@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='a83af9dc' name='from'/>
      <parameter type-id='9c313c2d' name='tag'/>
      <parameter type-id='2c556848' name='segments'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='eaa32e2f' name='user'/>
      <parameter type-id='b9d53df4' name='given'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_probe' mangled-name='weir_probe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_probe@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='a83af9dc' name='from'/>
      <parameter type-id='9c313c2d' name='tag'/>
      <parameter type-id='079df488' name='message'/>
      <parameter type-id='b9d53df4' name='given'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_receive_claimed' mangled-name='weir_receive_claimed' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_receive_claimed@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='9c313c2d' name='claim'/>
      <parameter type-id='2c556848' name='segments'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='eaa32e2f' name='user'/>
      <parameter type-id='b9d53df4' name='given'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_cancel' mangled-name='weir_cancel' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_cancel@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='eaa32e2f' name='user'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <class-decl name='weir_pin' is-struct='yes' visibility='default' is-declaration-only='yes' id='e797530a'/>
    <function-decl name='weir_context_open' mangled-name='weir_context_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_context_open@@WEIR_1.0'>
      <parameter type-id='e23f43e8' name='options'/>
      <parameter type-id='33ef8746' name='context'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_context_close' mangled-name='weir_context_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_context_close@@WEIR_1.0'>
      <parameter type-id='fe9d7f48' name='handle'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_worker_open' mangled-name='weir_worker_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_worker_open@@WEIR_1.0'>
      <parameter type-id='fe9d7f48' name='handle'/>
      <parameter type-id='979e7eaf' name='options'/>
      <parameter type-id='98192f71' name='worker'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_worker_close' mangled-name='weir_worker_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_worker_close@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='95e97e5e' name='timeout_ms'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_worker_port' mangled-name='weir_worker_port' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_worker_port@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='8a121f49' name='port'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_worker_address' mangled-name='weir_worker_address' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_worker_address@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='worker'/>
      <parameter type-id='db2f6699' name='address'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_address_to_text' mangled-name='weir_address_to_text' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_address_to_text@@WEIR_1.0'>
      <parameter type-id='4e0a5696' name='address'/>
      <parameter type-id='26a90f95' name='text'/>
      <parameter type-id='b59d7dce' name='capacity'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_address_from_text' mangled-name='weir_address_from_text' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_address_from_text@@WEIR_1.0'>
      <parameter type-id='80f4b756' name='text'/>
      <parameter type-id='db2f6699' name='address'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_peer_add' mangled-name='weir_peer_add' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_peer_add@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='4e0a5696' name='address'/>
      <parameter type-id='46a9a703' name='peer'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_peer_add_by_name' mangled-name='weir_peer_add_by_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_peer_add_by_name@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='80f4b756' name='name'/>
      <parameter type-id='46a9a703' name='peer'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_peer_retain' mangled-name='weir_peer_retain' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_peer_retain@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='a83af9dc' name='peer'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_peer_release' mangled-name='weir_peer_release' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_peer_release@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='a83af9dc' name='peer'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_peer_disconnect' mangled-name='weir_peer_disconnect' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_peer_disconnect@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='a83af9dc' name='peer'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_peer_admit' mangled-name='weir_peer_admit' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_peer_admit@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='a83af9dc' name='peer'/>
      <parameter type-id='95e97e5e' name='admitted'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_peer_set_user' mangled-name='weir_peer_set_user' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_peer_set_user@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='a83af9dc' name='peer'/>
      <parameter type-id='eaa32e2f' name='user'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_peer_query' mangled-name='weir_peer_query' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_peer_query@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='a83af9dc' name='peer'/>
      <parameter type-id='f5bc9e4e' name='info'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_pin_open' mangled-name='weir_pin_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_pin_open@@WEIR_1.0'>
      <parameter type-id='fe9d7f48' name='handle'/>
      <parameter type-id='eaa32e2f' name='memory'/>
      <parameter type-id='b59d7dce' name='length'/>
      <parameter type-id='41feccb4' name='options'/>
      <parameter type-id='8ce894d6' name='pin'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_pin_close' mangled-name='weir_pin_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_pin_close@@WEIR_1.0'>
      <parameter type-id='18c2f5b8' name='pin'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_region_open' mangled-name='weir_region_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_region_open@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='eaa32e2f' name='memory'/>
      <parameter type-id='b59d7dce' name='length'/>
      <parameter type-id='8f92235e' name='access'/>
      <parameter type-id='f9495cf1' name='given'/>
      <parameter type-id='7dadd573' name='region'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_region_key' mangled-name='weir_region_key' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_region_key@@WEIR_1.0'>
      <parameter type-id='2e07cb82' name='region'/>
      <parameter type-id='5d6479ae' name='key'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_region_close' mangled-name='weir_region_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_region_close@@WEIR_1.0'>
      <parameter type-id='2606c88b' name='handle'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_region_post_close' mangled-name='weir_region_post_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_region_post_close@@WEIR_1.0'>
      <parameter type-id='2606c88b' name='handle'/>
      <parameter type-id='eaa32e2f' name='user'/>
      <parameter type-id='b9d53df4' name='given'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_region_query' mangled-name='weir_region_query' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_region_query@@WEIR_1.0'>
      <parameter type-id='2606c88b' name='handle'/>
      <parameter type-id='2b295626' name='info'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_put' mangled-name='weir_put' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_put@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='worker'/>
      <parameter type-id='a83af9dc' name='peer'/>
      <parameter type-id='9c313c2d' name='key'/>
      <parameter type-id='9c313c2d' name='offset'/>
      <parameter type-id='eaa32e2f' name='buffer'/>
      <parameter type-id='b59d7dce' name='length'/>
      <parameter type-id='eaa32e2f' name='user'/>
      <parameter type-id='b9d53df4' name='options'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_putv' mangled-name='weir_putv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_putv@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='worker'/>
      <parameter type-id='a83af9dc' name='peer'/>
      <parameter type-id='9c313c2d' name='key'/>
      <parameter type-id='9c313c2d' name='offset'/>
      <parameter type-id='2c556848' name='segments'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='eaa32e2f' name='user'/>
      <parameter type-id='b9d53df4' name='options'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_get' mangled-name='weir_get' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_get@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='worker'/>
      <parameter type-id='a83af9dc' name='peer'/>
      <parameter type-id='9c313c2d' name='key'/>
      <parameter type-id='9c313c2d' name='offset'/>
      <parameter type-id='eaa32e2f' name='buffer'/>
      <parameter type-id='b59d7dce' name='length'/>
      <parameter type-id='eaa32e2f' name='user'/>
      <parameter type-id='b9d53df4' name='options'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_getv' mangled-name='weir_getv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_getv@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='worker'/>
      <parameter type-id='a83af9dc' name='peer'/>
      <parameter type-id='9c313c2d' name='key'/>
      <parameter type-id='9c313c2d' name='offset'/>
      <parameter type-id='2c556848' name='segments'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='eaa32e2f' name='user'/>
      <parameter type-id='b9d53df4' name='options'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_atomic' mangled-name='weir_atomic' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_atomic@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='a83af9dc' name='peer'/>
      <parameter type-id='9c313c2d' name='key'/>
      <parameter type-id='9c313c2d' name='offset'/>
      <parameter type-id='c4e1f313' name='args'/>
      <parameter type-id='eaa32e2f' name='user'/>
      <parameter type-id='b9d53df4' name='given'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_flush' mangled-name='weir_flush' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_flush@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='a83af9dc' name='peer'/>
      <parameter type-id='eaa32e2f' name='user'/>
      <parameter type-id='b9d53df4' name='given'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_poll' mangled-name='weir_poll' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_poll@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='f91219ed' name='completions'/>
      <parameter type-id='b59d7dce' name='capacity'/>
      <parameter type-id='78c01427' name='count'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_wait' mangled-name='weir_wait' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_wait@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='f91219ed' name='completions'/>
      <parameter type-id='b59d7dce' name='capacity'/>
      <parameter type-id='78c01427' name='count'/>
      <parameter type-id='95e97e5e' name='timeout_ms'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_wake' mangled-name='weir_wake' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_wake@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='worker'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_worker_descriptor' mangled-name='weir_worker_descriptor' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_worker_descriptor@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='7292109c' name='descriptor'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_arm' mangled-name='weir_arm' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_arm@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_worker_counter' mangled-name='weir_worker_counter' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_worker_counter@@WEIR_1.0'>
      <parameter type-id='15b5bd41' name='handle'/>
      <parameter type-id='80f4b756' name='name'/>
      <parameter type-id='5d6479ae' name='value'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_report_process' mangled-name='weir_report_process' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_report_process@@WEIR_1.0'>
      <parameter type-id='95e97e5e' name='pid'/>
      <parameter type-id='9b23c9ad' name='json'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_report_host' mangled-name='weir_report_host' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_report_host@@WEIR_1.0'>
      <parameter type-id='e23f43e8' name='options'/>
      <parameter type-id='9b23c9ad' name='json'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-decl name='weir_report_plan' mangled-name='weir_report_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_report_plan@@WEIR_1.0'>
      <parameter type-id='e23f43e8' name='options'/>
      <parameter type-id='cb7e40f3' name='job'/>
      <parameter type-id='9b23c9ad' name='json'/>
      <return type-id='532aaffa'/>
    </function-decl>
    <function-type size-in-bits='64' id='dca408c7'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='ead3428f'/>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-type>
  </abi-instr>
</abi-corpus>
