/* The parts of rf_thread_count's default. */
#ifndef RF_BASE_CORES_H
#define RF_BASE_CORES_H

#include <stdint.h>

/* The least CPU quota on this process's cgroup and those above it, in cores; RF_MAX_THREADS if
 * there is none. /proc and /sys are looked for below `root`. */
int64_t rf_cpu_quota(const char *root);

/* This rank's share of the `allowed` cores (of `online`) and of `quota`, by what the launchers'
 * environment variables say of the other ranks on this machine. */
int rf_share_cores(int64_t online, int64_t allowed, int64_t quota);

#endif
