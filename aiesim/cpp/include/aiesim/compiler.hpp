// What AMD's compilers give every file without an include. This one is included by a flag.
#pragma once

#include <cassert>
#include <cstdlib>
#include <cstring>

#include "aiesim/cascade.hpp"
#include "aiesim/intrinsics.hpp"

#define __AIENGINE__ 2
#define __AIEARCH__ __AIE_ARCH__
#if __AIE_ARCH__ == 20
#define __AIE2__ 1
#else
#define __AIE2P__ 1
#endif

#define restrict __restrict

// Hints about scheduling and placement do not change what a kernel computes.
#define chess_prepare_for_pipelining
#define chess_no_hw_loop
#define chess_flatten_loop
#define chess_keep_sw_loop
#define chess_loop_range(...)
#define chess_loop_count(...)
#define chess_unroll_loop(...)
#define chess_unroll_loop_assuming_multiple(...)
#define chess_modulo_scheduling_budget_ratio(...)
#define chess_peel_pipelined_loop(...)
#define chess_pipeline_adjust_preamble(...)
#define chess_storage(...)
#define chess_alignof(type) alignof(type)
#define chess_copy(value) (value)
#define chess_manifest(value) (__builtin_constant_p(value) && (value))
#define chess_separator() void()
#define chess_separator_scheduler(...) void()
#define chess_separator_scheduler_local() void()
#define chess_memory_fence() void()
#define __builtin_aiev2_sched_barrier() void()
#define __builtin_aie2p_sched_barrier() void()
#define __aie_inline __attribute__((always_inline))
#define __aie_noinline __attribute__((noinline))
#define __aie_dm_resource_a
#define __aie_dm_resource_b
#define __aie_dm_resource_c
#define __aie_dm_resource_d
#define __aie_dm_resource_ab
#define __aie_dm_resource_ac
#define __aie_dm_resource_ad
#define __aie_dm_resource_bc
#define __aie_dm_resource_bd
#define __aie_dm_resource_cd
