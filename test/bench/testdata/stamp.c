// stamp LOG MILLISECONDS is the job that every queue is given. It waits while
// LOG is locked, sleeps, and appends when it began and ended, in nanoseconds.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

static long long now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

int main(int argc, char **argv) {
	if (argc != 3) return 2;
	int log = open(argv[1], O_WRONLY | O_APPEND);
	if (log < 0 || flock(log, LOCK_SH) != 0) return 1;
	long long start = now();
	int milliseconds = atoi(argv[2]);
	if (milliseconds > 0) usleep(milliseconds * 1000);
	return dprintf(log, "%lld %lld\n", start, now()) < 0;
}
