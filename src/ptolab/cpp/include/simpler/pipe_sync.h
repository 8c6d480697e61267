// Stands in for simpler's wait for a kernel's last store.
#pragma once

inline void pipe_sync() {
#ifdef __DAV_CUBE__
    pto::PtoSetWaitFlag<PIPE_FIX, PIPE_S>(EVENT_ID7, EVENT_ID7);
#else
    pto::PtoSetWaitFlag<PIPE_MTE3, PIPE_S>(EVENT_ID7, EVENT_ID7);
#endif
}
