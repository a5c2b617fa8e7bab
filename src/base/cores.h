/* What this process may use of its machine. rf_thread_count's default follows from it. */
#ifndef RF_BASE_CORES_H
#define RF_BASE_CORES_H

#include <stdint.h>

/* The least limit on this process's cgroup and those above it, in cores and in bytes; INT64_MAX if
 * there is none. /proc and /sys are looked for below `root`, which is "" outside tests. */
int64_t rf_cpu_quota(const char *root);
int64_t rf_memory_limit(const char *root);

/* This rank's share of the `allowed` cores (of `online`) and of `quota`, by what the launchers'
 * environment variables say of the other ranks on this machine. */
int rf_share_cores(int64_t online, int64_t allowed, int64_t quota);

#endif
