<abi-corpus version='2.1' architecture='elf-amd-x86_64'>
  <elf-function-symbols>
    <elf-symbol name='weir_transport_v1' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <abi-instr address-size='64' path='abi-transport-unity0.cpp' language='LANG_C_plus_plus_14'>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='3200' id='777495ad'>
      <subrange length='400' type-id='f0981eeb' id='50a232d5'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='384' id='36d7f119'>
      <subrange length='48' type-id='f0981eeb' id='8f6d2a81'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='512' id='59daf3ef'>
      <subrange length='64' type-id='f0981eeb' id='b10be967'/>
    </array-type-def>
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
    <class-decl name='weir_bulk' size-in-bits='448' is-struct='yes' visibility='default' id='0fced903'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='header' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='header_length' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='payload' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='length' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='flags' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='token' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_core' size-in-bits='1024' is-struct='yes' visibility='default' id='4a799c88'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='watch' type-id='f1c12758' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='wake_at' type-id='455e56e0' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='requested' type-id='383a8bec' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='connected' type-id='cd08ba17' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='refused' type-id='cd08ba17' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='broken' type-id='f28e67d9' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='closed' type-id='8f50a169' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='received' type-id='67ff92cd' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='landing' type-id='8dd27759' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='landed' type-id='bd1bce23' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='done' type-id='350a1295' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='out_of_descriptors' type-id='cfc035ba' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='requested_cold' type-id='383a8bec' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='prefetch' type-id='56435222' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='sought' type-id='a50c2d9a' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_dial' size-in-bits='576' is-struct='yes' visibility='default' id='f5c2a949'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='incarnation' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='part' type-id='03e0ffcd' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='hello' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='hello_length' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='timeout_ms' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_endpoint_info' size-in-bits='448' is-struct='yes' visibility='default' id='0f093c5f'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='part' type-id='03e0ffcd' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='max_links' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='port' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='336'>
        <var-decl name='flags' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='reserved' type-id='8141bf33' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='max_cold_links' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_endpoint_options' size-in-bits='448' is-struct='yes' visibility='default' id='2827acff'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='core' type-id='15f87197' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='incarnation' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='listen' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='flags' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='part_room' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='rails' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_host' size-in-bits='512' is-struct='yes' visibility='default' id='d7097a8d'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='number' type-id='f7099f0f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='text' type-id='bf6d85c7' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='log' type-id='984d3ed0' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='charge_pinned' type-id='8f1c4ca4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='release_pinned' type-id='4ed12b63' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='pinned_room' type-id='9bed3dc5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='is_set' type-id='f7099f10' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_link' size-in-bits='256' is-struct='yes' visibility='default' id='f99e4887'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='max_frame' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='max_bulk' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='max_rdma' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='reserved' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_location' size-in-bits='576' is-struct='yes' visibility='default' id='51ed3b74'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='text' type-id='59daf3ef' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='544'>
        <var-decl name='rail' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_part' size-in-bits='224' is-struct='yes' visibility='default' id='7828027e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='length' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='8'>
        <var-decl name='bytes' type-id='414aa82d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_rail' size-in-bits='768' is-struct='yes' visibility='default' id='43b5c7e3'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='name' type-id='36d7f119' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='megabits' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='416'>
        <var-decl name='place' type-id='fa9986a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='544'>
        <var-decl name='part' type-id='03e0ffcd' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_reason' size-in-bits='3200' is-struct='yes' visibility='default' id='7a964907'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='text' type-id='777495ad' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_registration' size-in-bits='256' is-struct='yes' visibility='default' id='2197011e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='remote_key' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='revoked' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='reserved' type-id='c1c22e6c' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_sink' size-in-bits='256' is-struct='yes' visibility='default' id='e91431ec'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='number' type-id='53e73a60' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='fact' type-id='e9b9ad70' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='problem' type-id='96c33c11' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_transfer' size-in-bits='448' is-struct='yes' visibility='default' id='bdfac028'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='local' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='length' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='registration' type-id='6ad85129' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='remote_address' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='remote_key' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='token' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_transport' size-in-bits='2496' is-struct='yes' visibility='default' id='407cf5b8'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='id' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='preference' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='domain_open' type-id='a891107c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='domain_close' type-id='3ee65c86' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='endpoint_open' type-id='5da2b47f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='endpoint_close' type-id='657ea791' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='connect' type-id='1ce90dda' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='accept' type-id='8f6c1562' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='refuse' type-id='92d4ead2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='close' type-id='9e7eea65' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='reserve' type-id='4ef5032c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='commit' type-id='d2fc569c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='send' type-id='0188da0f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='send_bulk' type-id='8fe638d5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='poll' type-id='8b7e42e0' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='arm' type-id='584ae248' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='tick' type-id='fe20462b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='probe' type-id='e326891e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='register_memory' type-id='bbda55c6' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='deregister_memory' type-id='e0fe9e87' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='write' type-id='8393f0fd' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='read' type-id='8393f0fd' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='resolve' type-id='2b69d2bb' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='counters' type-id='95d079ce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1536'>
        <var-decl name='survey' type-id='e5089876' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1600'>
        <var-decl name='plan' type-id='5d8c26ce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1664'>
        <var-decl name='cold' type-id='b60a7485' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1728'>
        <var-decl name='fetch' type-id='57c6d731' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1792'>
        <var-decl name='locate' type-id='465c6ce5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1856'>
        <var-decl name='list_rails' type-id='15146dcb' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1920'>
        <var-decl name='count_domains' type-id='00b4e2fc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1984'>
        <var-decl name='domain_open_at' type-id='0d395e63' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2048'>
        <var-decl name='send_kept' type-id='73091064' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='mute' type-id='e326891e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2176'>
        <var-decl name='admit_deposits' type-id='d55e33bf' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2240'>
        <var-decl name='deposit' type-id='91b377b7' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2304'>
        <var-decl name='expect' type-id='c91f251b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2368'>
        <var-decl name='commit_more' type-id='d2fc569c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2432'>
        <var-decl name='undelivered' type-id='33655222' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='weir_watcher' size-in-bits='64' is-struct='yes' visibility='default' id='41bec4f5'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='ready' type-id='df174bda' visibility='default'/>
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
    <typedef-decl name='weir_bulk' type-id='0fced903' id='7826b474'/>
    <typedef-decl name='weir_core' type-id='4a799c88' id='da0c7b57'/>
    <typedef-decl name='weir_dial' type-id='f5c2a949' id='fd55645a'/>
    <typedef-decl name='weir_domain' type-id='4e0a6037' id='44cd0504'/>
    <typedef-decl name='weir_endpoint' type-id='08086a06' id='70c08889'/>
    <typedef-decl name='weir_endpoint_info' type-id='0f093c5f' id='463e8eda'/>
    <typedef-decl name='weir_endpoint_options' type-id='2827acff' id='711181ec'/>
    <typedef-decl name='weir_host' type-id='d7097a8d' id='8ded11aa'/>
    <typedef-decl name='weir_link' type-id='f99e4887' id='90d664c8'/>
    <typedef-decl name='weir_location' type-id='51ed3b74' id='3ee37a8f'/>
    <typedef-decl name='weir_log_level' type-id='fe7d4663' id='ead3428f'/>
    <typedef-decl name='weir_owner' type-id='1092cc76' id='5bfb4faf'/>
    <typedef-decl name='weir_part' type-id='7828027e' id='03e0ffcd'/>
    <typedef-decl name='weir_rail' type-id='43b5c7e3' id='2004f5c0'/>
    <typedef-decl name='weir_reason' type-id='7a964907' id='7dc283d4'/>
    <typedef-decl name='weir_registration' type-id='2197011e' id='83795849'/>
    <typedef-decl name='weir_sink' type-id='e91431ec' id='3311f3db'/>
    <typedef-decl name='weir_status' type-id='4b853426' id='532aaffa'/>
    <typedef-decl name='weir_transfer' type-id='bdfac028' id='bc76a60b'/>
    <typedef-decl name='weir_transport' type-id='407cf5b8' id='171d3afd'/>
    <typedef-decl name='weir_watcher' type-id='41bec4f5' id='bd365d40'/>
    <array-type-def dimensions='1' type-id='149c6638' size-in-bits='32' id='8141bf33'>
      <subrange length='2' type-id='f0981eeb' id='52efc4ef'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='9c313c2d' size-in-bits='128' id='c1c22e6c'>
      <subrange length='2' type-id='f0981eeb' id='52efc4ef'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='b96825af' size-in-bits='128' id='fa9986a5'>
      <subrange length='16' type-id='f0981eeb' id='848d0938'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='b96825af' size-in-bits='216' id='414aa82d'>
      <subrange length='27' type-id='f0981eeb' id='fddb82f0'/>
    </array-type-def>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='9cac1fee'/>
    <type-decl name='unsigned char' size-in-bits='8' id='002ac4a6'/>
    <type-decl name='unsigned int' size-in-bits='32' id='f0981eed'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eeb'/>
    <type-decl name='unsigned short int' size-in-bits='16' id='f0981eec'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <pointer-type-def type-id='5724bf3b' size-in-bits='64' id='bf6d85c7'/>
    <qualified-type-def type-id='0f042891' const='yes' id='fb4943b2'/>
    <pointer-type-def type-id='fb4943b2' size-in-bits='64' id='2c556848'/>
    <qualified-type-def type-id='7826b474' const='yes' id='87910024'/>
    <pointer-type-def type-id='87910024' size-in-bits='64' id='7743160a'/>
    <qualified-type-def type-id='4a799c88' const='yes' id='c69ce247'/>
    <qualified-type-def type-id='da0c7b57' const='yes' id='c69ce248'/>
    <pointer-type-def type-id='c69ce247' size-in-bits='64' id='15f87198'/>
    <pointer-type-def type-id='c69ce248' size-in-bits='64' id='15f87197'/>
    <qualified-type-def type-id='fd55645a' const='yes' id='6f4a47aa'/>
    <pointer-type-def type-id='6f4a47aa' size-in-bits='64' id='b1ee8e80'/>
    <qualified-type-def type-id='711181ec' const='yes' id='0619cfbc'/>
    <pointer-type-def type-id='0619cfbc' size-in-bits='64' id='30a1c922'/>
    <qualified-type-def type-id='d7097a8d' const='yes' id='220cde7a'/>
    <qualified-type-def type-id='8ded11aa' const='yes' id='220cde7b'/>
    <pointer-type-def type-id='220cde7a' size-in-bits='64' id='ea41f7f0'/>
    <pointer-type-def type-id='220cde7b' size-in-bits='64' id='ea41f7f1'/>
    <qualified-type-def type-id='5bfb4faf' const='yes' id='f04fde9f'/>
    <pointer-type-def type-id='f04fde9f' size-in-bits='64' id='02bb96ef'/>
    <qualified-type-def type-id='03e0ffcd' const='yes' id='155a177d'/>
    <pointer-type-def type-id='155a177d' size-in-bits='64' id='f3d2bdf5'/>
    <qualified-type-def type-id='83795849' const='yes' id='188407f9'/>
    <pointer-type-def type-id='188407f9' size-in-bits='64' id='6ad85129'/>
    <qualified-type-def type-id='bc76a60b' const='yes' id='3335545b'/>
    <pointer-type-def type-id='3335545b' size-in-bits='64' id='0df3ede3'/>
    <qualified-type-def type-id='407cf5b8' const='yes' id='8953e0ad'/>
    <qualified-type-def type-id='171d3afd' const='yes' id='8953e0ae'/>
    <pointer-type-def type-id='8953e0ad' size-in-bits='64' id='b60a7485'/>
    <pointer-type-def type-id='8953e0ae' size-in-bits='64' id='b60a7486'/>
    <pointer-type-def type-id='d05a870b' size-in-bits='64' id='f7099f10'/>
    <pointer-type-def type-id='ce54bf66' size-in-bits='64' id='8b7e42e0'/>
    <pointer-type-def type-id='5436edb3' size-in-bits='64' id='d55e33bf'/>
    <pointer-type-def type-id='95e97e5e' size-in-bits='64' id='7292109c'/>
    <pointer-type-def type-id='b59d7dce' size-in-bits='64' id='78c01427'/>
    <pointer-type-def type-id='d05a870c' size-in-bits='64' id='f7099f0f'/>
    <pointer-type-def type-id='11c7a839' size-in-bits='64' id='9bed3dc5'/>
    <pointer-type-def type-id='e0b18c5f' size-in-bits='64' id='15146dcb'/>
    <pointer-type-def type-id='09bb71c0' size-in-bits='64' id='33655222'/>
    <pointer-type-def type-id='dcdafc1a' size-in-bits='64' id='00b4e2fc'/>
    <pointer-type-def type-id='4375eeb0' size-in-bits='64' id='a50c2d9a'/>
    <pointer-type-def type-id='89d46117' size-in-bits='64' id='2b69d2bb'/>
    <pointer-type-def type-id='38a63a06' size-in-bits='64' id='f1c12758'/>
    <pointer-type-def type-id='a854ec32' size-in-bits='64' id='8f1c4ca4'/>
    <pointer-type-def type-id='e7a18baa' size-in-bits='64' id='a891107c'/>
    <pointer-type-def type-id='962ca5bb' size-in-bits='64' id='5da2b47f'/>
    <pointer-type-def type-id='e863e4a7' size-in-bits='64' id='0d395e63'/>
    <pointer-type-def type-id='b05228ec' size-in-bits='64' id='bbda55c6'/>
    <pointer-type-def type-id='78cc15f6' size-in-bits='64' id='584ae248'/>
    <pointer-type-def type-id='47219058' size-in-bits='64' id='1ce90dda'/>
    <pointer-type-def type-id='7aeafc4d' size-in-bits='64' id='57c6d731'/>
    <pointer-type-def type-id='8b0a1921' size-in-bits='64' id='8fe638d5'/>
    <pointer-type-def type-id='02aa13c1' size-in-bits='64' id='8393f0fd'/>
    <pointer-type-def type-id='3e82f0fb' size-in-bits='64' id='0188da0f'/>
    <pointer-type-def type-id='0ebd82d3' size-in-bits='64' id='91b377b7'/>
    <pointer-type-def type-id='4fdede40' size-in-bits='64' id='8f6c1562'/>
    <pointer-type-def type-id='8f92235e' size-in-bits='64' id='90421557'/>
    <pointer-type-def type-id='960f5948' size-in-bits='64' id='cfc035ba'/>
    <pointer-type-def type-id='bf4555a6' size-in-bits='64' id='455e56e0'/>
    <pointer-type-def type-id='afb3d9d2' size-in-bits='64' id='383a8bec'/>
    <pointer-type-def type-id='74a05ce7' size-in-bits='64' id='4ed12b63'/>
    <pointer-type-def type-id='85e0311c' size-in-bits='64' id='5d8c26ce'/>
    <pointer-type-def type-id='3e64fb16' size-in-bits='64' id='984d3ed0'/>
    <pointer-type-def type-id='4f141ad4' size-in-bits='64' id='e5089876'/>
    <pointer-type-def type-id='43c13768' size-in-bits='64' id='56435222'/>
    <pointer-type-def type-id='473cfb94' size-in-bits='64' id='3ee65c86'/>
    <pointer-type-def type-id='55f071e3' size-in-bits='64' id='e0fe9e87'/>
    <pointer-type-def type-id='b499694d' size-in-bits='64' id='657ea791'/>
    <pointer-type-def type-id='add3edd7' size-in-bits='64' id='fe20462b'/>
    <pointer-type-def type-id='9d895def' size-in-bits='64' id='c91f251b'/>
    <pointer-type-def type-id='1dc8dea4' size-in-bits='64' id='95d079ce'/>
    <pointer-type-def type-id='7c19a8cc' size-in-bits='64' id='e326891e'/>
    <pointer-type-def type-id='c0d51d81' size-in-bits='64' id='465c6ce5'/>
    <pointer-type-def type-id='bf7b4f09' size-in-bits='64' id='9e7eea65'/>
    <pointer-type-def type-id='254415c2' size-in-bits='64' id='d2fc569c'/>
    <pointer-type-def type-id='c1078678' size-in-bits='64' id='92d4ead2'/>
    <pointer-type-def type-id='d013071d' size-in-bits='64' id='8f50a169'/>
    <pointer-type-def type-id='ae87c2c7' size-in-bits='64' id='bd1bce23'/>
    <pointer-type-def type-id='eac0a35d' size-in-bits='64' id='f28e67d9'/>
    <pointer-type-def type-id='b97adbd9' size-in-bits='64' id='350a1295'/>
    <pointer-type-def type-id='c9e5093b' size-in-bits='64' id='cd08ba17'/>
    <pointer-type-def type-id='2702fdc1' size-in-bits='64' id='67ff92cd'/>
    <pointer-type-def type-id='dd95ce05' size-in-bits='64' id='96c33c11'/>
    <pointer-type-def type-id='e7c26976' size-in-bits='64' id='e9b9ad70'/>
    <pointer-type-def type-id='1dbca7fe' size-in-bits='64' id='53e73a60'/>
    <pointer-type-def type-id='1ea2dfc8' size-in-bits='64' id='df174bda'/>
    <pointer-type-def type-id='48b5725f' size-in-bits='64' id='eaa32e2f'/>
    <pointer-type-def type-id='31e3daaa' size-in-bits='64' id='4ef5032c'/>
    <pointer-type-def type-id='b44de402' size-in-bits='64' id='73091064'/>
    <pointer-type-def type-id='19a9d92d' size-in-bits='64' id='8dd27759'/>
    <pointer-type-def type-id='44cd0504' size-in-bits='64' id='060cc88f'/>
    <pointer-type-def type-id='060cc88f' size-in-bits='64' id='2b1fdbbf'/>
    <pointer-type-def type-id='70c08889' size-in-bits='64' id='5129128c'/>
    <pointer-type-def type-id='5129128c' size-in-bits='64' id='69a85b52'/>
    <pointer-type-def type-id='463e8eda' size-in-bits='64' id='cb4531e7'/>
    <pointer-type-def type-id='90d664c8' size-in-bits='64' id='d3e14dff'/>
    <pointer-type-def type-id='d3e14dff' size-in-bits='64' id='60ad864f'/>
    <pointer-type-def type-id='3ee37a8f' size-in-bits='64' id='f3c4f552'/>
    <pointer-type-def type-id='5bfb4faf' size-in-bits='64' id='f0e3d06c'/>
    <pointer-type-def type-id='03e0ffcd' size-in-bits='64' id='240f0de4'/>
    <pointer-type-def type-id='2004f5c0' size-in-bits='64' id='0f861173'/>
    <pointer-type-def type-id='7dc283d4' size-in-bits='64' id='627ff69f'/>
    <pointer-type-def type-id='83795849' size-in-bits='64' id='e99ff0c4'/>
    <pointer-type-def type-id='e99ff0c4' size-in-bits='64' id='b4c846aa'/>
    <pointer-type-def type-id='e91431ec' size-in-bits='64' id='96ba32ea'/>
    <pointer-type-def type-id='3311f3db' size-in-bits='64' id='96ba32eb'/>
    <pointer-type-def type-id='41bec4f5' size-in-bits='64' id='f1d6c655'/>
    <pointer-type-def type-id='bd365d40' size-in-bits='64' id='f1d6c656'/>
    <class-decl name='weir_domain' is-struct='yes' visibility='default' is-declaration-only='yes' id='4e0a6037'/>
    <class-decl name='weir_endpoint' is-struct='yes' visibility='default' is-declaration-only='yes' id='08086a06'/>
    <class-decl name='weir_owner' is-struct='yes' visibility='default' is-declaration-only='yes' id='1092cc76'/>
    <type-decl name='void' id='48b5725f'/>
    <function-decl name='weir_transport_v1' mangled-name='weir_transport_v1' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='weir_transport_v1'>
      <return type-id='b60a7486'/>
    </function-decl>
    <function-type size-in-bits='64' id='5724bf3b'>
      <parameter type-id='ea41f7f0'/>
      <parameter type-id='80f4b756'/>
      <return type-id='80f4b756'/>
    </function-type>
    <function-type size-in-bits='64' id='89d46117'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='240f0de4'/>
      <parameter type-id='78c01427'/>
      <parameter type-id='627ff69f'/>
      <return type-id='532aaffa'/>
    </function-type>
    <function-type size-in-bits='64' id='38a63a06'>
      <parameter type-id='15f87198'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='f1d6c656'/>
      <return type-id='532aaffa'/>
    </function-type>
    <function-type size-in-bits='64' id='a854ec32'>
      <parameter type-id='ea41f7f0'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='627ff69f'/>
      <return type-id='532aaffa'/>
    </function-type>
    <function-type size-in-bits='64' id='e7a18baa'>
      <parameter type-id='ea41f7f1'/>
      <parameter type-id='2b1fdbbf'/>
      <parameter type-id='627ff69f'/>
      <return type-id='532aaffa'/>
    </function-type>
    <function-type size-in-bits='64' id='962ca5bb'>
      <parameter type-id='060cc88f'/>
      <parameter type-id='30a1c922'/>
      <parameter type-id='cb4531e7'/>
      <parameter type-id='69a85b52'/>
      <parameter type-id='627ff69f'/>
      <return type-id='532aaffa'/>
    </function-type>
    <function-type size-in-bits='64' id='e863e4a7'>
      <parameter type-id='060cc88f'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='2b1fdbbf'/>
      <parameter type-id='627ff69f'/>
      <return type-id='532aaffa'/>
    </function-type>
    <function-type size-in-bits='64' id='b05228ec'>
      <parameter type-id='060cc88f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='b4c846aa'/>
      <return type-id='532aaffa'/>
    </function-type>
    <function-type size-in-bits='64' id='78cc15f6'>
      <parameter type-id='5129128c'/>
      <return type-id='532aaffa'/>
    </function-type>
    <function-type size-in-bits='64' id='47219058'>
      <parameter type-id='5129128c'/>
      <parameter type-id='b1ee8e80'/>
      <parameter type-id='f0e3d06c'/>
      <parameter type-id='60ad864f'/>
      <parameter type-id='627ff69f'/>
      <return type-id='532aaffa'/>
    </function-type>
    <function-type size-in-bits='64' id='7aeafc4d'>
      <parameter type-id='d3e14dff'/>
      <parameter type-id='2c556848'/>
      <parameter type-id='2c556848'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='532aaffa'/>
    </function-type>
    <function-type size-in-bits='64' id='8b0a1921'>
      <parameter type-id='d3e14dff'/>
      <parameter type-id='7743160a'/>
      <parameter type-id='7292109c'/>
      <return type-id='532aaffa'/>
    </function-type>
    <function-type size-in-bits='64' id='02aa13c1'>
      <parameter type-id='d3e14dff'/>
      <parameter type-id='0df3ede3'/>
      <return type-id='532aaffa'/>
    </function-type>
    <function-type size-in-bits='64' id='3e82f0fb'>
      <parameter type-id='d3e14dff'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='532aaffa'/>
    </function-type>
    <function-type size-in-bits='64' id='0ebd82d3'>
      <parameter type-id='d3e14dff'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='532aaffa'/>
    </function-type>
    <function-type size-in-bits='64' id='4fdede40'>
      <parameter type-id='d3e14dff'/>
      <parameter type-id='f0e3d06c'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='627ff69f'/>
      <return type-id='532aaffa'/>
    </function-type>
    <function-type size-in-bits='64' id='d05a870b'>
      <parameter type-id='ea41f7f0'/>
      <parameter type-id='80f4b756'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='d05a870c'>
      <parameter type-id='ea41f7f0'/>
      <parameter type-id='80f4b756'/>
      <return type-id='9da381c4'/>
    </function-type>
    <function-type size-in-bits='64' id='ce54bf66'>
      <parameter type-id='5129128c'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='5436edb3'>
      <parameter type-id='d3e14dff'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='4375eeb0'>
      <parameter type-id='15f87198'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='9c313c2d'/>
    </function-type>
    <function-type size-in-bits='64' id='11c7a839'>
      <parameter type-id='ea41f7f0'/>
      <return type-id='b59d7dce'/>
    </function-type>
    <function-type size-in-bits='64' id='dcdafc1a'>
      <parameter type-id='060cc88f'/>
      <parameter type-id='90421557'/>
      <return type-id='8f92235e'/>
    </function-type>
    <function-type size-in-bits='64' id='e0b18c5f'>
      <parameter type-id='5129128c'/>
      <parameter type-id='0f861173'/>
      <return type-id='b59d7dce'/>
    </function-type>
    <function-type size-in-bits='64' id='09bb71c0'>
      <parameter type-id='d3e14dff'/>
      <return type-id='b59d7dce'/>
    </function-type>
    <function-type size-in-bits='64' id='960f5948'>
      <parameter type-id='15f87198'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='bf4555a6'>
      <parameter type-id='15f87198'/>
      <parameter type-id='9c313c2d'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='afb3d9d2'>
      <parameter type-id='15f87198'/>
      <parameter type-id='d3e14dff'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='3e64fb16'>
      <parameter type-id='ea41f7f0'/>
      <parameter type-id='ead3428f'/>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='74a05ce7'>
      <parameter type-id='ea41f7f0'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='85e0311c'>
      <parameter type-id='ea41f7f1'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='96ba32eb'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='4f141ad4'>
      <parameter type-id='ea41f7f1'/>
      <parameter type-id='96ba32eb'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='43c13768'>
      <parameter type-id='02bb96ef'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='473cfb94'>
      <parameter type-id='060cc88f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='55f071e3'>
      <parameter type-id='060cc88f'/>
      <parameter type-id='e99ff0c4'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='b499694d'>
      <parameter type-id='5129128c'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='add3edd7'>
      <parameter type-id='5129128c'/>
      <parameter type-id='9c313c2d'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='9d895def'>
      <parameter type-id='5129128c'/>
      <parameter type-id='d3e14dff'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='1dc8dea4'>
      <parameter type-id='5129128c'/>
      <parameter type-id='96ba32eb'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='7c19a8cc'>
      <parameter type-id='d3e14dff'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='c0d51d81'>
      <parameter type-id='d3e14dff'/>
      <parameter type-id='f3d2bdf5'/>
      <parameter type-id='f3c4f552'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='bf7b4f09'>
      <parameter type-id='d3e14dff'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='254415c2'>
      <parameter type-id='d3e14dff'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='c1078678'>
      <parameter type-id='d3e14dff'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='d013071d'>
      <parameter type-id='f0e3d06c'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='eac0a35d'>
      <parameter type-id='f0e3d06c'/>
      <parameter type-id='532aaffa'/>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='ae87c2c7'>
      <parameter type-id='f0e3d06c'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='b97adbd9'>
      <parameter type-id='f0e3d06c'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='c9e5093b'>
      <parameter type-id='f0e3d06c'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='2702fdc1'>
      <parameter type-id='f0e3d06c'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='dd95ce05'>
      <parameter type-id='96ba32ea'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='e7c26976'>
      <parameter type-id='96ba32ea'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='1dbca7fe'>
      <parameter type-id='96ba32ea'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='9c313c2d'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='1ea2dfc8'>
      <parameter type-id='f1d6c655'/>
      <parameter type-id='8f92235e'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='31e3daaa'>
      <parameter type-id='d3e14dff'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='eaa32e2f'/>
    </function-type>
    <function-type size-in-bits='64' id='b44de402'>
      <parameter type-id='d3e14dff'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='eaa32e2f'/>
    </function-type>
    <function-type size-in-bits='64' id='19a9d92d'>
      <parameter type-id='f0e3d06c'/>
      <parameter type-id='78c01427'/>
      <return type-id='eaa32e2f'/>
    </function-type>
  </abi-instr>
</abi-corpus>
