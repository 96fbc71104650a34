// The repair pass on Hopper's wgmma.
//
// ladder: needs sm_90a
#define ON_WGMMA 1
#include "repair.cu"
