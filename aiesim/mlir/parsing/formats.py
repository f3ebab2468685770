"""The syntax of the ops that xDSL lacks, in every spelling since 2024.

    =name    a number, word, symbol, value, block, `[list]` or `<key = value>` record
    #name    a number                %name    an SSA value
    *name    an attribute            !name    a type: that of the operand `name`, if there is one
    (? ?)    present if its first element is

Lower-case words after `$` are the methods of `dialect.FormatReader`. All else is literal text.
After `=>` comes the type of the result, or the field that holds it.
"""

_REGION_OF_TILE = "( %tile ) $region $attrs => index"
_TASK = "( %task ) $attrs"
_CAST = "%source (? =mode ?) $flags $attrs : !source to !type => type"
_COMPARISON = "=predicate , %lhs , %rhs (? =mode ?) $flags $attrs : $operand_type => i1"
_SEQUENCE = "(? =sym_name ?) $function $attrs"
_TYPES = "$attrs (? : $types ?)"

FORMATS = {
    "aie.device": "( =device ) (? =sym_name ?) $region $attrs",
    "aie.tile": "( #col , #row ) $attrs => index",
    "aie.logical_tile": "< =kind > ( =col , =row ) $attrs => index",
    "aie.end": "$attrs",
    "aie.buffer": "( %tile ) $attrs : !type (? = $initial ?) => type",
    "aie.external_buffer": "$attrs : !type => type",
    "aie.lock": "( %tile (? , #lockID ?) ) $attrs => index",
    "aie.use_lock": "( %lock , =action (? , =value ?) (? , =blocking ?) ) $attrs",
    "aie.core": _REGION_OF_TILE,
    # Streams, before and after routing
    "aie.flow": """( %source , =source_bundle : #source_channel ,
        %dest , =dest_bundle : #dest_channel ) $attrs""",
    "aie.packet_flow": "( #ID ) $region $attrs",
    "aie.packet_source": "< %source , =source_bundle : #source_channel > $attrs",
    "aie.packet_dest": "< %dest , =dest_bundle : #dest_channel > $attrs",
    "aie.cascade_flow": "( %source , %dest ) $attrs",
    "aie.configure_cascade": "( %tile , =input , =output ) $attrs",
    "aie.switchbox": _REGION_OF_TILE,
    "aie.shim_mux": _REGION_OF_TILE,
    "aie.connect": "< =source_bundle : #source_channel , =dest_bundle : #dest_channel > $attrs",
    "aie.amsel": "< #arbiter > ( #msel ) $attrs => index",
    "aie.masterset": "( =dest_bundle : #dest_channel , $amsels ) $attrs => index",
    "aie.packet_rules": "( =source_bundle : #source_channel ) $region $attrs",
    "aie.rule": "( #mask , #value , %amsel ) $attrs",
    "aie.wire": "( %source : =source_bundle , %dest : =dest_bundle ) $attrs",
    # DMA programs
    "aie.mem": _REGION_OF_TILE,
    "aie.memtile_dma": _REGION_OF_TILE,
    "aie.shim_dma": _REGION_OF_TILE,
    "aie.dma_start": """( =direction , #channel , =dest , =chain
        (? , repeat_count = #repeat_count ?) ) $attrs => i1""",
    "aie.dma": "( =direction , #channel ) $attrs $regions => i1",
    "aie.dma_bd": """( %buffer : !buffer
        (? , =offset (? , =len (? , =dimensions (? , =pad_dimensions
        (? , pad_value = #pad_value ?) ?) ?) ?) ?)
        (? offset = =offset ?) (? len = =len ?) (? sizes = =sizes ?) (? strides = =strides ?)
        (? pad =pad_dimensions ?) ) $attrs""",
    "aie.dma_bd_packet": "( #pkt_type , #pkt_id ) $attrs",
    "aie.next_bd": "=dest $attrs",
    "aie.shim_dma_allocation": """=sym_name ( (? %tile , ?) =direction , #channel
        (? , (? #col ?) (? =packet ?) ?) ) $attrs""",
    "aie.bd_chain": _SEQUENCE,
    # Object FIFOs
    "aie.objectfifo": """=sym_name ( %producer (? dimensionsToStream|toStream =to_stream ?) ,
        $consumers , *depth ) $attrs : !type (? -> !consumerElemType ?) (? = *initValues ?)""",
    "aie.objectfifo.link": "=ins -> =outs ( (? =src_offsets =dst_offsets ?) ) $attrs",
    "aie.objectfifo.allocate": "=fifo ( %tile ) $attrs",
    "aie.objectfifo.acquire": "$attrs =fifo ( =port , #size ) $attrs : $results",
    "aie.objectfifo.release": "$attrs =fifo ( =port , #size ) $attrs",
    "aie.objectfifo.subview.access": "%subview [ #index ] $attrs : !subview -> !type => type",
    # The host's sequence
    "aie.runtime_sequence": _SEQUENCE,
    "aiex.runtime_sequence": _SEQUENCE,
    "aiex.configure": "=symbol $region $attrs",
    "aiex.run": "=sequence $call $attrs",
    "aiex.npu.load_pdi": "$attrs",
    "aiex.npu.dma_memcpy_nd": """( (? #x , #y , ?) %memref =offsets =sizes =strides
        (? , packet = =packet ?) ) $attrs : !memref""",
    "aiex.npu.dma_wait": "$attrs",
    "aiex.npu.sync": f"""(? ( =column , =row , =direction , =channel ,
        =column_num , =row_num ) ?) {_TYPES}""",
    "aiex.npu.rtp_write": f"( =buffer , #index , =value ) {_TYPES}",
    "aiex.set_lock": f"( %lock , =value ) {_TYPES}",
    "aiex.dma_configure_task": """( %tile , =direction , #channel (? , =packet ?) )
        (? repeat %repeat_count : !repeat_count ?) $region $attrs => index""",
    "aiex.dma_configure_task_for": """=alloc
        (? repeat %repeat_count : !repeat_count ?) $region $attrs => index""",
    "aiex.dma_start_bd_chain": "=chain $call on ( %tile , =direction , #channel ) $attrs => index",
    "aiex.dma_start_bd_chain_for": "=chain $call for =alloc $attrs => index",
    "aiex.dma_start_task": _TASK,
    "aiex.dma_await_task": _TASK,
    "aiex.dma_free_task": _TASK,
    "aiex.npu.write32": f"(? ( =address , =value ) ?) {_TYPES}",
    "aiex.npu.maskwrite32": f"(? ( =address , =value , =mask ) ?) {_TYPES}",
    "aiex.npu.blockwrite": "( %data ) $attrs : !data",
    "aiex.npu.address_patch": "(? ( %arg_plus : !arg_plus ) ?) $attrs",
    "aiex.npu.writebd": "$attrs",
    "aiex.npu.push_queue": f"""( #column , #row , =direction : #channel )
        (? bd_id %bd_id repeat %repeat_count ?) {_TYPES}""",
    "aiex.npu.preempt": "$attrs",
    "aiex.core_reset": "( %tile ) $attrs",
    "aiex.dma_channel_reset": "( %tile , =direction , #channel ) $attrs",
    "aiex.dma_channel_reset_for": "( =fifo ) $attrs",
    # The scratchpad
    "aiex.scratchpad_parameter": "=sym_name : !type $attrs",
    "aiex.read_scratchpad_parameter": "=parameter : !type $attrs => type",
    "aiex.sync_scratchpad_parameters_from_host": "$attrs",
    "aiex.npu.create_scratchpad": "$attrs",
    "aiex.npu.update_from_scratchpad": "(? < =func > ?) $attrs",
    # Tracing, which is not run
    "aie.trace": "=sym_name ( %tile ) $skipped_region $attrs",
    "aie.trace.config": "=sym_name ( %tile ) $skipped_region $attrs",
    "aie.trace.host_config": "$attrs",
    "aie.trace.start_config": "=trace $attrs",
    "aie.event": "( #event ) $attrs",
    # The cascade, and the vectors that it carries
    "aie.put_cascade": "( %vector : !vector ) $attrs",
    "aie.get_cascade": "( ) $attrs : !type => type",
    "vector.from_elements": "$values $attrs : !type => type",
    "vector.broadcast": _CAST,
    "vector.splat": "%source $attrs : !type => type",
    "vector.extract": "%vector =position $attrs : !type from !vector => type",
    "vector.insert": "%scalar , %vector =position $attrs : !scalar into $results",
    "vector.load": "%buffer =indices $attrs : !buffer , !type => type",
    "vector.store": "%vector , %buffer =indices $attrs : !buffer , !vector",
    "vector.transfer_read": "%buffer =indices , %padding $attrs : !buffer , !type => type",
    "vector.transfer_write": "%vector , %buffer =indices $attrs : !vector , !buffer",
    # Standard ops of which xDSL lacks a form. It also rounds a constant, and a kernel's is exact.
    "arith.constant": "$attrs $constant",
    "arith.cmpi": _COMPARISON,
    "arith.cmpf": _COMPARISON,
    "arith.truncf": _CAST,
    "arith.trunci": _CAST,
    "arith.index_castui": _CAST,
    "memref.cast": _CAST,
    "memref.copy": "%source , %target $attrs : !source to !target",
    "memref.global": """(? $visibility ?) (? constant ?) =sym_name : !type
        (? = (? uninitialized ?) (? $initial ?) ?) $attrs""",
    "scf.while": "$while_regions",
    "affine.for": "$counted_body",
}
