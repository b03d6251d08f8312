// Firmware that learns to balance a pendulum while it runs. It prints each episode's mean loss and last angle, in
// millionths.
#include "board.h"
#include "policy.h"
#include "schedule.h"

static policy_state state;
static double workspace[POLICY_WORKSPACE_BYTES / sizeof(double)];

// printf would take as much flash as the policy does.
static void PrintNumber(const char* label, long number) {
  char digits[24] = {0};
  char* first = digits + sizeof(digits) - 1;
  for (long rest = number; rest != 0 || *first == 0; rest /= 10)
    *--first = (char)('0' + (rest < 0 ? -(rest % 10) : rest % 10));
  if (number < 0) *--first = '-';
  BoardPrint(label);
  BoardPrint(first);
}

int main(void) {
  state = policy_initial_state;
  for (int episode = 1; episode <= kEpisodes; ++episode) {
    float now[2];
    float mean_loss = 0;
    if (policy_drop(now, &state, workspace) != 0) return 1;
    for (int step = 0; step < kStepsOfAnEpisode; ++step) {
      float loss;
      float torque;
      if (policy_learn(now, &loss, &state, workspace) != 0 || policy_act(now, &torque, &state, workspace) != 0 ||
          policy_swing(now, &torque, now, workspace) != 0) {
        return 1;
      }
      mean_loss += loss / kStepsOfAnEpisode;
    }
    PrintNumber("episode ", episode);
    PrintNumber(" loss ", (long)(1e6f * mean_loss));
    PrintNumber(" angle ", (long)(1e6f * now[0]));
    BoardPrint("\n");
  }
  return 0;
}
