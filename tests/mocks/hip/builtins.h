// Clang's built-ins for AMD's GPUs, on the host. WAVE is the wave size that the real code object has.
#pragma once
#include "device.h"

#ifndef __has_extension
#define __has_extension(name) 0
#endif

#define __builtin_amdgcn_workitem_id_x() threadIdx.x
#define __builtin_amdgcn_workitem_id_y() threadIdx.y
#define __builtin_amdgcn_workitem_id_z() threadIdx.z
#define __builtin_amdgcn_workgroup_id_x() blockIdx.x
#define __builtin_amdgcn_workgroup_id_y() blockIdx.y
#define __builtin_amdgcn_workgroup_id_z() blockIdx.z
#define __builtin_amdgcn_workgroup_size_x() blockDim.x
#define __builtin_amdgcn_workgroup_size_y() blockDim.y
#define __builtin_amdgcn_workgroup_size_z() blockDim.z

#define __builtin_amdgcn_s_barrier __syncthreads
#define __builtin_amdgcn_fence(order, scope) __atomic_thread_fence(order)
#define __builtin_trap __trap

#define MOCK_LANES_BELOW ((1ULL << mock::rank() % WAVE) - 1)
#define __builtin_amdgcn_mbcnt_lo(mask, base) (__builtin_popcount((mask) & MOCK_LANES_BELOW) + (base))
#define __builtin_amdgcn_mbcnt_hi(mask, base) (__builtin_popcount((mask) & MOCK_LANES_BELOW >> 32) + (base))
// Only those that the whole block makes.
#define __builtin_amdgcn_ds_bpermute(address, value) \
    mock::shuffle(__LINE__, value, mock::rank() / WAVE * WAVE + unsigned(address) / 4 % WAVE)

#define __builtin_amdgcn_rcpf(value) (1 / (value))
#define __builtin_amdgcn_sqrtf sqrtf
#define __builtin_amdgcn_rsqf rsqrtf

#define MOCK_UPDATE(place, result) mock::update(place, [=](auto old) -> decltype(old) { return result; })
#define __hip_atomic_fetch_add(place, value, ...) MOCK_UPDATE(place, old + value)
#define __hip_atomic_fetch_and(place, value, ...) MOCK_UPDATE(place, old & value)
#define __hip_atomic_fetch_or(place, value, ...) MOCK_UPDATE(place, old | value)
#define __hip_atomic_fetch_xor(place, value, ...) MOCK_UPDATE(place, old ^ value)
#define __hip_atomic_fetch_min(place, value, ...) MOCK_UPDATE(place, value < old ? value : old)
#define __hip_atomic_fetch_max(place, value, ...) MOCK_UPDATE(place, value > old ? value : old)
#define __hip_atomic_exchange(place, value, ...) MOCK_UPDATE(place, value)
#define __hip_atomic_compare_exchange_strong(place, expected, value, success, failure, scope) \
    __atomic_compare_exchange_n(place, expected, value, false, success, failure)
