/* Keeps the constructors of a kernel's statics from the loader. hooks.cc runs them. */
SECTIONS
{
  .aiesim_constructors :
  {
    HIDDEN(aiesim_statics = ADDR(.data));
    HIDDEN(aiesim_constructors = .);
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*)))
    KEEP(*(.init_array))
    HIDDEN(aiesim_constructors_end = .);
  }
}
INSERT AFTER .data;
