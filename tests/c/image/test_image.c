/* The samples are those of tests/data/make_images.py. Python's tests check the pixels. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "image_checks.h"

static const char *const samples[] = {
#ifdef RF_WITH_JPEG
    "baseline.jpg", "progressive.jpg", "cmyk.jpg",
#endif
#ifdef RF_WITH_PNG
    "alpha.png",    "palette.png",
#endif
#ifdef RF_WITH_WEBP
    "lossy.webp",   "lossless.webp",   "animated.webp",
#endif
    NULL,
};

typedef struct sample {
    uint8_t bytes[4096];
    size_t size;
} sample;

static sample read_sample(const char *name)
{
    char path[1024];
    snprintf(path, sizeof path, RF_TEST_DATA "/images/%s", name);
    FILE *stream = fopen(path, "rb");
    assert_non_null(stream);
    sample file;
    file.size = fread(file.bytes, 1, sizeof file.bytes, stream);
    fclose(stream);
    return file;
}

/* From a copy of the exact size, so that the sanitizer sees any read past it. */
static rf_status status_of(const sample *file, size_t size, uint64_t seed)
{
    uint8_t *copy = memcpy(malloc(size), file->bytes, size);
    const rf_status status = check_image((rf_slice){copy, size}, seed);
    free(copy);
    return status;
}

static void a_sound_file_gives_any_crop_and_no_part_of_it_does(void **state)
{
    (void)state;
    for (const char *const *name = samples; *name; name++) {
        const sample file = read_sample(*name);
        for (size_t size = 1; size < file.size; size++)
            assert_int_not_equal(status_of(&file, size, size), RF_OK);
        for (uint64_t seed = 0; seed < 40; seed++)
            assert_int_equal(status_of(&file, file.size, seed), RF_OK);
    }
}

static void a_changed_byte_is_harmless_or_refused(void **state)
{
    (void)state;
    for (const char *const *name = samples; *name; name++) {
        const sample sound = read_sample(*name);
        for (size_t at = 0; at < sound.size; at += 1 + at / 64) {
            sample file = sound;
            file.bytes[at] ^= (uint8_t)(1 << at % 8);
            const rf_status status = status_of(&file, file.size, at);
            assert_true(status == RF_OK || status == RF_DAMAGED || status == RF_UNSUPPORTED);
        }
    }
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    for (const char *const *name = samples; *name; name++) {
        const sample file = read_sample(*name);
        for (int64_t allowed = 0, status = RF_NO_MEMORY; status != RF_OK; allowed++) {
            assert_int_equal(status, RF_NO_MEMORY);
            rf_fail_allocation_after(allowed);
            status = status_of(&file, file.size, 0);
            rf_fail_allocation_after(-1);
            assert_int_equal(rf_live_allocations(), 0);
        }
    }
}

static void too_many_pixels_are_refused_before_any_allocation(void **state)
{
    (void)state;
    sample file = read_sample("alpha.png");
    file.bytes[18] = file.bytes[22] = 0x40; /* Each side gains 16,384. */
    const rf_image_options options = random_image_options(&(uint64_t){0});
    rf_error error;
    rf_fail_allocation_after(0);
    const rf_status status = rf_image_load((rf_slice){file.bytes, file.size}, &options, 0,
                                           &(rf_image_scratch){0}, NULL, &error);
    rf_fail_allocation_after(-1);
    assert_int_equal(status, RF_UNSUPPORTED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_file_gives_any_crop_and_no_part_of_it_does),
        cmocka_unit_test(a_changed_byte_is_harmless_or_refused),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(too_many_pixels_are_refused_before_any_allocation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
