/* How many threads this process should use. */
#include "base/cores.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/math.h"
#include "base/threads.h"

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    const int size = snprintf(path, sizeof path, "%s/%s", folder, name);
    return size < (int)sizeof path ? fopen(path, "re") : NULL;
}

/* Up to two numbers from a file's first line; what is not a number is 0. */
static void read_numbers(const char *folder, const char *name, int64_t *first, int64_t *second)
{
    char line[64];
    FILE *file = open_in(folder, name);
    if (!file)
        return;
    if (fgets(line, sizeof line, file)) {
        char *rest;
        *first = strtoll(line, &rest, 10);
        if (second)
            *second = strtoll(rest, NULL, 10);
    }
    (void)fclose(file);
}

static int64_t quota_of(const char *folder)
{
    int64_t quota = 0, period = 0;
    read_numbers(folder, "cpu.max", &quota, &period);
    if (period == 0) { /* Version 1. */
        read_numbers(folder, "cpu.cfs_quota_us", &quota, NULL);
        read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
    }
    return quota > 0 && period > 0 ? rf_ceil_div(quota, period) : RF_MAX_THREADS;
}

/* The least from `cgroup` up. A container may see only the top of its own path. */
static int64_t least_quota(const char *root, const char *hierarchy, const char *cgroup)
{
    char folder[PATH_MAX];
    const size_t top = strlen(root) + strlen(hierarchy);
    if (snprintf(folder, sizeof folder, "%s%s%s", root, hierarchy, cgroup) >= (int)sizeof folder)
        return RF_MAX_THREADS;
    int64_t least = quota_of(folder);
    for (char *slash; (slash = strrchr(folder + top, '/'));) {
        *slash = '\0';
        least = rf_min(least, quota_of(folder));
    }
    return least;
}

static bool has_cpu_controller(char *controllers)
{
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

int64_t rf_cpu_quota(const char *root)
{
    static const char unified[] = "/sys/fs/cgroup", legacy[] = "/sys/fs/cgroup/cpu";
    int64_t least = rf_min(least_quota(root, unified, ""), least_quota(root, legacy, ""));
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file)
        return least;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) { /* "id:controllers:path" */
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *cgroup = strsep(&rest, "\n");
        if (cgroup && !*controllers)
            least = rf_min(least, least_quota(root, unified, cgroup));
        else if (cgroup && has_cpu_controller(controllers))
            least = rf_min(least, least_quota(root, legacy, cgroup));
    }
    (void)fclose(file);
    return least;
}

static int64_t allowed_cores(int64_t online)
{
#ifdef CPU_COUNT
    cpu_set_t set;
    if (sched_getaffinity(0, sizeof set, &set) == 0)
        return CPU_COUNT(&set);
#endif
    return online;
}

/* 0 unless the variable starts with a positive number. */
static int64_t count_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? rf_clamp(strtoll(text, NULL, 10), 0, INT32_MAX) : 0;
}

/* What srun or mpirun started on this machine. */
static int64_t local_tasks(void)
{
    static const char *const variables[] = {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                                            "SLURM_STEP_TASKS_PER_NODE"};
    for (size_t i = 0; i < RF_COUNT_OF(variables); i++)
        if (count_in(variables[i]) > 0)
            return count_in(variables[i]);
    return 1;
}

static bool launcher_binds_tasks(void)
{
    const char *slurm = getenv("SLURM_CPU_BIND");
    return (slurm && !strstr(slurm, "none")) || getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
}

int rf_share_cores(int64_t online, int64_t allowed, int64_t quota)
{
    const int64_t tasks = local_tasks(), local_world = count_in("LOCAL_WORLD_SIZE");
    int64_t ranks = local_world > 0 ? local_world : tasks;
    if (local_world > 0 && getenv("TORCHELASTIC_RUN_ID"))
        ranks *= tasks; /* Each task is a torchrun, which counts only its own ranks. */
    /* A task with cores of its own shares them only among the ranks that it started. */
    const bool bound = launcher_binds_tasks() && allowed <= online / tasks;
    const int64_t sharers = bound ? rf_ceil_div(ranks, tasks) : ranks;
    return (int)rf_clamp(rf_min(allowed / sharers, quota / ranks), 1, RF_MAX_THREADS);
}

int rf_thread_count(int requested)
{
    if (requested > 0)
        return (int)rf_min(requested, RF_MAX_THREADS);
    static _Atomic int64_t online, quota;
    if (online == 0) {
        quota = rf_cpu_quota("");
        online = rf_max(1, sysconf(_SC_NPROCESSORS_ONLN));
    }
    return rf_share_cores(online, allowed_cores(online), quota);
}
