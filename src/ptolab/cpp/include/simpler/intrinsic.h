// Stands in for simpler's queries of a task's launch.
#pragma once

PTOLAB_QUERY int64_t __ptolab_lane();

inline int32_t get_block_idx(int64_t*) { return get_block_idx(); }
inline int32_t get_block_num(int64_t*) { return get_block_num(); }
inline int32_t get_sub_block_id(int64_t*) { return __ptolab_lane(); }
