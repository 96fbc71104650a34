#pragma once
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
const int SIDE = 16;
