// All that the firmware needs of its board.
#pragma once

void BoardPrint(const char* text);
