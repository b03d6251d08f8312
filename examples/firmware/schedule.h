// How long the firmware trains, which the program that exports it follows too.
#pragma once

enum { kEpisodes = 12, kStepsOfAnEpisode = 30 };
