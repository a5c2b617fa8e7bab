/* Takes the input as an image: its header, its EXIF, and a crop that follows from its size. */
#include "../tests/c/image_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const rf_status status = check_image((rf_slice){data, size}, size);
    if (status != RF_OK && status != RF_DAMAGED && status != RF_UNSUPPORTED)
        abort();
    return 0;
}
