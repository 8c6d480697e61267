// Stands in for simpler's view of what `ptolab.COMM_CONTEXT` points to.
#pragma once

constexpr uint32_t COMM_MAX_RANK_NUM = 64;

struct CommContext {
    uint64_t workSpace, workSpaceSize;
    uint32_t rankId, rankNum;
    uint64_t winSize, windowsIn[COMM_MAX_RANK_NUM], windowsOut[COMM_MAX_RANK_NUM];
};
