package proc

import (
	"os"
	"strconv"
	"strings"
)

// OOMKills counts the processes that the kernel has killed for lack of RAM since the
// boot. It is zero where the kernel does not say.
func OOMKills() int {
	stats, _ := os.ReadFile("/proc/vmstat")
	_, rest, _ := strings.Cut(string(stats), "\noom_kill ")
	number, _, _ := strings.Cut(rest, "\n")
	count, _ := strconv.Atoi(number)
	return count
}
