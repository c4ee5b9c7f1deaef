// Shortens the deadlines for reading a file, so that a test need not sit one out.
#include "faults.h"

#include <time.h>

enum { SPEED_UP = 10 };

WRAP(int, timer_settime,
     (timer_t timer, int flags, const struct itimerspec *limit, struct itimerspec *earlier)) {
    struct itimerspec sooner = *limit;
    sooner.it_value.tv_sec = (limit->it_value.tv_sec + SPEED_UP - 1) / SPEED_UP;
    return __real_timer_settime(timer, flags, &sooner, earlier);
}
