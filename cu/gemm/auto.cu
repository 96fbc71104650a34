// The fastest of our kernels for the shape, the layout and the card.
//
// auto.py predicts the time of each and takes the least. Large products go to a split rung, or with a modest K to
// `pipelined`. The others get a kernel of cu/auto/, which reads its operands where they lie: `thin` for up to four rows
// or columns, `direct` for a few dozen and for small squares, `narrow` for a few hundred, `shallow` for a short K.
//
// ladder: takes strides
// ladder: uses tensor cores
#include "../auto/thin.cu"  // the one that every card can run
