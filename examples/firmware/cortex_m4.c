// The board, for a Cortex-M4 under a debugger or an emulator, which it prints to and exits through by Arm's
// semihosting.
#include <string.h>

#include "board.h"

// From cortex_m4.ld.
extern char data_in_flash[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

int main(void);

enum { kWriteString = 0x04, kExit = 0x18, kApplicationExit = 0x20026, kRunTimeError = 0x20023 };

static void CallHost(unsigned operation, const void* argument) {
  register unsigned r0 __asm__("r0") = operation;
  register const void* r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

void BoardPrint(const char* text) { CallHost(kWriteString, text); }

static void Fault(void) { CallHost(kExit, (const void*)kRunTimeError); }

void Reset(void) {
  // The floating-point unit is off until the coprocessor access register lets it be used.
  *(volatile unsigned*)0xE000ED88 |= 0xFu << 20;
  __asm__ volatile("dsb\n isb");
  memcpy(data_start, data_in_flash, (size_t)(data_end - data_start));
  memset(bss_start, 0, (size_t)(bss_end - bss_start));
  CallHost(kExit, (const void*)(main() == 0 ? kApplicationExit : kRunTimeError));
}

// The first stack pointer, and the handlers of a reset, a non-maskable interrupt and a hard fault.
__attribute__((section(".vectors"), used)) static const struct {
  void* stack;
  void (*handlers[3])(void);
} kVectors = {stack_top, {Reset, Fault, Fault}};
