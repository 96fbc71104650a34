from harness.model.plan import Argument, Call, Entry, EntryFinder, LARGEST_GRID, Macros, Pass, Plan, Pointer, borrow, ceil_div, lay_out, one_block_a_tile, operands, output, pack_arguments, scalar, strided

__all__ = ['Argument', 'Call', 'Entry', 'EntryFinder', 'LARGEST_GRID', 'Macros', 'Pass', 'Plan', 'Pointer', 'borrow', 'ceil_div', 'lay_out', 'one_block_a_tile', 'operands', 'output', 'pack_arguments', 'scalar', 'strided']
