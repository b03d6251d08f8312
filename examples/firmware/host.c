// The board, for running the firmware on a computer.
#include <stdio.h>

#include "board.h"

void BoardPrint(const char* text) { fputs(text, stdout); }
