// Before a value is split into two TF32, it is lifted, so that neither half is subnormal and loses bits.
#pragma once

constexpr float LIFT = 0x1p23f;
constexpr float SAFE_TO_LIFT = 0x1p25f;  // no sum of products of smaller values overflows once they are lifted
