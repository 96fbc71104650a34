// Which way A and B are stored, for kernels that are compiled for one layout. A plan sets these; see `operands` in
// documents/reference/plans.md. 1 means that neighbours in memory are neighbours along K. The defaults are row-major.
#pragma once

#ifndef A_IS_ALONG_K
#define A_IS_ALONG_K 1
#endif
#ifndef B_IS_ALONG_K
#define B_IS_ALONG_K 0
#endif
