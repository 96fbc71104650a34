// The fastest of our kernels for the shape, the layout, the element type and the card.
//
// harness/auto/ predicts the time of each and takes the least. Large products go to a split rung, or with a modest K to
// `pipelined`. The others get a kernel of cu/auto/, which reads its operands where they lie: `thin` for up to four rows
// or columns, `direct` for a few dozen and for small squares, `one_pass` for more, `shallow` for a short K, `tiny` for
// a batch of very small products, and `tiled` where tensor cores do not help. 16-bit elements go to the half ladder.
//
// ladder: takes strides
// ladder: takes a bias
// ladder: takes batches
// ladder: types float32 float16 bfloat16
// ladder: uses tensor cores
#include "../auto/thin.cu"  // one that every card can run
