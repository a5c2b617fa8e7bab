/* First fit by address. Freed memory serves any later size, so the resident set is the most that
 * was ever live at once, and the pages handed out next are the ones still in cache. Each region
 * has its own lock, and a thread passes over a region that another is searching. */
#include "base/heap.h"

#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>

#include "base/os.h"

enum {
    HUGE_PAGES = (2 << 20) / RF_HEAP_PAGE,
    REGION_PAGES = (64 << 20) / RF_HEAP_PAGE,
    MAX_REGIONS = 1 << 16,
    SIZES = 64,
    IDLE_PAGES = REGION_PAGES /* Freed with no holder, before memory goes back to the system. */
};

typedef struct rf_region {
    char *memory;
    size_t pages;
    _Atomic size_t longest; /* No free run is longer. Written under `lock`. */
    pthread_mutex_t lock;   /* Guards what follows. */
    size_t lowest[SIZES];   /* No run of i + 1 free pages starts before page `lowest[i]`. */
    uint64_t used[];
} rf_region;

static pthread_mutex_t growth_lock = PTHREAD_MUTEX_INITIALIZER;
static rf_region *regions[MAX_REGIONS];
static _Atomic size_t region_count;
static _Atomic size_t holders, freed_while_idle;

static void lock_all(void)
{
    pthread_mutex_lock(&growth_lock);
    for (size_t i = 0; i < region_count; i++)
        pthread_mutex_lock(&regions[i]->lock);
}

static void unlock_all(void)
{
    for (size_t i = 0; i < region_count; i++)
        pthread_mutex_unlock(&regions[i]->lock);
    pthread_mutex_unlock(&growth_lock);
}

static void guard_forks(void)
{
    pthread_atfork(lock_all, unlock_all, unlock_all);
}

/* The first page in [page, end) whose bit is `used`, or `end`. */
static size_t find_page(const rf_region *region, size_t page, size_t end, bool used)
{
    while (page < end) {
        const uint64_t word = region->used[page / 64];
        const uint64_t bits = (used ? word : ~word) >> (page % 64);
        if (bits) {
            page += (size_t)__builtin_ctzll(bits);
            break;
        }
        page = (page / 64 + 1) * 64;
    }
    return page < end ? page : end;
}

/* Where the free pages that end at `page` begin. */
static size_t start_of_free(const rf_region *region, size_t page)
{
    for (; page > 0; page = (page - 1) / 64 * 64) {
        const uint64_t bits = region->used[(page - 1) / 64] << (63 - (page - 1) % 64);
        if (bits)
            return page - (size_t)__builtin_clzll(bits);
    }
    return 0;
}

static void flip_pages(rf_region *region, size_t page, size_t count)
{
    while (count > 0) {
        const size_t room = 64 - page % 64;
        const size_t bits = count < room ? count : room;
        region->used[page / 64] ^= (UINT64_MAX >> (64 - bits)) << (page % 64);
        page += bits;
        count -= bits;
    }
}

/* A bound for each size spares the search the many holes that are too small for it. */
static bool take_from(rf_region *region, size_t pages, rf_run *run)
{
    size_t *lowest = &region->lowest[(pages < SIZES ? pages : SIZES) - 1];
    size_t page = find_page(region, *lowest, region->pages, false);
    while (page + pages <= region->pages) {
        const size_t end = find_page(region, page, page + pages, true);
        if (end == page + pages)
            break;
        page = find_page(region, end, region->pages, false);
    }
    if (pages <= SIZES)
        *lowest = page;
    if (page + pages > region->pages) {
        region->longest = pages - 1;
        return false;
    }
    flip_pages(region, page, pages);
    *run = (rf_run){region, page, pages};
    return true;
}

static void give_back(rf_region *region, size_t page, size_t count)
{
    flip_pages(region, page, count);
    const size_t start = start_of_free(region, page);
    const size_t length = find_page(region, page + count, region->pages, true) - start;
    for (size_t i = 0; i < length && i < SIZES; i++)
        region->lowest[i] = start < region->lowest[i] ? start : region->lowest[i];
    if (length > region->longest)
        atomic_store_explicit(&region->longest, length, memory_order_relaxed);
}

/* Regions are never unmapped, so that they can be searched without a common lock. */
static bool take_from_new_region(size_t pages, rf_run *run)
{
    const size_t huge_bytes = (size_t)HUGE_PAGES * RF_HEAP_PAGE;
    const size_t size = (pages + REGION_PAGES - 1) / REGION_PAGES * REGION_PAGES;
    const size_t header = sizeof(rf_region) + size / 8;
    if (region_count == MAX_REGIONS)
        return false;
    char *mapping = mmap(NULL, header + huge_bytes + size * RF_HEAP_PAGE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return false;
    rf_region *region = (rf_region *)mapping;
    region->memory = mapping + header + (-(uintptr_t)(mapping + header) & (huge_bytes - 1));
    region->pages = size;
    region->longest = size;
    pthread_mutex_init(&region->lock, NULL);
    rf_os_prefer_huge_pages(region->memory, size * RF_HEAP_PAGE);
    take_from(region, pages, run);
    regions[region_count] = region;
    region_count++;
    return true;
}

static bool take_from_any(size_t pages, bool patient, rf_run *run)
{
    const size_t count = region_count;
    for (size_t i = 0; i < count; i++) {
        rf_region *region = regions[i];
        if (atomic_load_explicit(&region->longest, memory_order_relaxed) < pages)
            continue;
        if ((patient ? pthread_mutex_lock : pthread_mutex_trylock)(&region->lock) != 0)
            continue;
        const bool taken = take_from(region, pages, run);
        pthread_mutex_unlock(&region->lock);
        if (taken)
            return true;
    }
    return false;
}

void *rf_heap_take(size_t pages, rf_run *run)
{
    bool taken = take_from_any(pages, false, run);
    if (!taken) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, guard_forks);
        pthread_mutex_lock(&growth_lock);
        taken = take_from_any(pages, true, run) || take_from_new_region(pages, run);
        pthread_mutex_unlock(&growth_lock);
    }
    return taken ? run->region->memory + run->first * RF_HEAP_PAGE : NULL;
}

bool rf_heap_extend(rf_run *run, size_t pages)
{
    rf_region *region = run->region;
    const size_t old_end = run->first + run->count, end = run->first + pages;
    pthread_mutex_lock(&region->lock);
    const bool fits = end <= region->pages && find_page(region, old_end, end, true) == end;
    if (fits) {
        flip_pages(region, old_end, end - old_end);
        run->count = pages;
    }
    pthread_mutex_unlock(&region->lock);
    return fits;
}

/* Returns free huge pages to the system. The first region stays, for small jobs in a row. */
static void release_free_pages(void)
{
    freed_while_idle = 0;
    const size_t count = region_count;
    for (size_t i = 0; i < count; i++) {
        rf_region *region = regions[i];
        pthread_mutex_lock(&region->lock);
        for (size_t page = i == 0 ? REGION_PAGES : 0; page < region->pages;) {
            const size_t end = find_page(region, page, region->pages, true);
            const size_t whole = (end - page) / HUGE_PAGES * HUGE_PAGES;
            if (whole > 0)
                rf_os_release_pages(region->memory + page * RF_HEAP_PAGE, whole * RF_HEAP_PAGE);
            page += whole + HUGE_PAGES;
        }
        pthread_mutex_unlock(&region->lock);
    }
}

void rf_heap_cut(rf_run *run, size_t pages)
{
    rf_region *region = run->region;
    const size_t first = run->first + pages, count = run->count - pages;
    run->count = pages;
    pthread_mutex_lock(&region->lock);
    give_back(region, first, count);
    pthread_mutex_unlock(&region->lock);
    if (holders == 0 && atomic_fetch_add(&freed_while_idle, count) + count > IDLE_PAGES)
        release_free_pages();
}

void rf_heap_hold(void)
{
    holders++;
}

void rf_heap_unhold(void)
{
    if (--holders == 0)
        release_free_pages();
}
