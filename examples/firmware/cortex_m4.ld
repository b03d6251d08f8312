/* A part with 64 KB of flash and 32 KB of RAM, at the addresses of Arm's MPS2 board. A larger program does not link. */
MEMORY {
  flash (rx) : ORIGIN = 0x00000000, LENGTH = 64K
  ram (rw) : ORIGIN = 0x20000000, LENGTH = 32K
}

ENTRY(Reset)
stack_top = ORIGIN(ram) + LENGTH(ram);

SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > flash
  .ARM.exidx : { *(.ARM.exidx*) } > flash
  .data : { data_start = .; *(.data*) data_end = .; } > ram AT > flash
  data_in_flash = LOADADDR(.data);
  .bss : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > ram
}
