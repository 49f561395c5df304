// The stand-in's state. It is whatever the journal says: a file of commands,
// one a line, to which anyone may append and which every call catches up with.
//
//   gpus N                               how many cards there are
//   set GPU KEY NUMBER                   see keys
//   name GPU TEXT
//   fail GPU CALL CODE                   see calls; code 0 mends it
//   process GPUS PID KIND MIB UTIL START  GPUS as in CUDA_VISIBLE_DEVICES; START as
//                                        in /proc/PID/stat, or "stay"
//   split GPU PROFILE,...                one for each MIG slot, or - for a gap
//   end PID
//   link GPU PEER                        an NVLink; peer -1 is a switch
//   ancestor GPU PEER LEVEL
//   xid GPU NUMBER
//   init CODE                            what nvmlInit returns
//   hang 0|1
//   count 0|1                            whether each call leaves a note
//   slow CALL INIT                       the microseconds that each call takes, and nvmlInit
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

#define COUNT(array) (int)(sizeof(array) / sizeof *(array))
#define UUID_PREFIX "GPU-57a4d140-0000-4000-8000-"
#define MIG_UUID "MIG-57a4d140-%04d-4000-8000-%012d" // how often its card was split, and its position

enum { MAX_GPUS = 64, SLOTS = 7, MAX_DEVICES = MAX_GPUS * (1 + SLOTS), MAX_LINKS = 18, MAX_PROCESSES = 512, MAX_XIDS = 256, MAPPED = 64 << 20 };

enum { UTIL, MEMORY, TOTAL, TEMP, POWER, LIMIT, FAN, ENCODER, DECODER, MODE, MIG, BUS, UNLISTED,
       PERSISTENCE, THROTTLE, RECOVERY, REMAP, KEYS };
static const char *const keys[] = {"util", "memory", "total", "temp", "power", "limit", "fan",
                                   "encoder", "decoder", "mode", "mig", "bus", "unlisted",
                                   "persistence", "throttle", "recovery", "remap"};

// A call that reads a key has that key's name. These are the others.
enum { COMPUTE = KEYS, GRAPHICS, MPS, PROCESS_UTIL, MEMORY_V2, EVENTS, ALL, CALLS };
static const char *const calls[] = {"compute", "graphics", "mps", "process-util", "memory-v2", "events", "all"};

typedef struct {
  int pid, pidfd, list, stays;
  long long mib, util;
} process;

typedef struct {
  char name[96];
  long long value[KEYS];
  int failure[CALLS], ancestor[MAX_GPUS], link[MAX_LINKS], links, processes, registered, splits;
} card;

static struct {
  int journal, gpus, init, hang, count, xids, call_delay, init_delay;
  off_t offset;
  const volatile char *mapped; // the start of the journal
  card cards[MAX_DEVICES]; // the cards, and then the slots of each
  struct { card *card; int number; } xid[MAX_XIDS];
} state;

// Kept apart from the cards, so that pages that are never used are never touched.
static process processes[MAX_DEVICES][MAX_PROCESSES];

static int position(const card *c) { return c - state.cards; }

static int find(const char *word) {
  for (int i = 0; i < CALLS; i++)
    if (!strcmp(word, i < KEYS ? keys[i] : calls[i - KEYS])) return i;
  fprintf(stderr, "stand-in driver: unknown word %s\n", word);
  abort();
}

static card *at(unsigned index) { return &state.cards[index % MAX_GPUS]; }

static card *slot(const card *c, int i) { return &state.cards[MAX_GPUS + position(c) * SLOTS + i]; }

static int is_instance(const card *c) { return position(c) >= MAX_GPUS; }

static void drop(card *c, int i) {
  process *list = processes[position(c)];
  if (list[i].pidfd >= 0) close(list[i].pidfd);
  memmove(&list[i], &list[i + 1], (--c->processes - i) * sizeof *list);
}

static int exited(const process *p) {
  if (p->stays) return 0;
  if (p->pidfd < 0) return kill(p->pid, 0) && errno == ESRCH;
  return poll(&(struct pollfd){p->pidfd, POLLIN, 0}, 1, 0) > 0;
}

// living forgets the card's processes that have exited, and returns the rest.
static process *living(card *c) {
  for (int i = c->processes; i--;)
    if (exited(&processes[position(c)][i])) drop(c, i);
  return processes[position(c)];
}

static void add(card *c, process p) {
  process *list = living(c);
  for (int i = c->processes; i--;)
    if (list[i].pid == p.pid && list[i].list == p.list) drop(c, i);
  if (c->processes == MAX_PROCESSES) return;
  p.pidfd = p.stays ? -1 : syscall(SYS_pidfd_open, p.pid, 0);
  list[c->processes++] = p;
}

// reused tells whether a PID has gone to a process or a thread with another
// start time. Each new reader obeys the old lines too.
static int reused(int pid, long long start) {
  char path[32], stat[1024] = "";
  snprintf(path, sizeof path, "/proc/%d/stat", pid);
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return 0;
  const char *field = read(fd, stat, sizeof stat - 1) > 0 ? strrchr(stat, ')') : NULL;
  close(fd);
  for (int n = 2; field && n < 22; n++) field = strchr(field + 1, ' ');
  return field && atoll(field) != start;
}

static void add_to_each(char *gpus, process p) {
  for (char *rest, *gpu = strtok_r(gpus, ",", &rest); gpu; gpu = strtok_r(NULL, ",", &rest))
    add(&state.cards[(unsigned)atoi(strrchr(gpu, '-') ? strrchr(gpu, '-') + 1 : gpu) % MAX_DEVICES], p);
}

static void forget(card *c, int pid) {
  for (int i = c->processes; i--;)
    if (!pid || processes[position(c)][i].pid == pid) drop(c, i);
}

// end takes a process off every device, or with 0 all processes.
static void end(int pid) {
  for (card *c = state.cards; c < state.cards + state.gpus; c++) {
    forget(c, pid);
    for (int i = 0; c->splits && i < SLOTS; i++) forget(slot(c, i), pid);
  }
}

// split makes instances, each of which answers as a small card does. A gap has no memory.
static void split(card *c, char *profiles) {
  c->splits++, c->value[MIG] = 1;
  for (int i = 0; i < SLOTS; i++) {
    card *in = slot(c, i);
    const char *profile = strsep(&profiles, ",");
    int gib = 0;
    forget(in, 0);
    *in = (card){.splits = c->splits, .failure[PROCESS_UTIL] = 3};
    if (profile && sscanf(profile, "%*dg.%dgb", &gib) == 1) snprintf(in->name, sizeof in->name, "%.60s MIG %.20s", c->name, profile);
    in->value[TOTAL] = gib * 1000;
  }
}

static void install(int gpus) {
  for (; state.gpus < gpus && state.gpus < MAX_GPUS; state.gpus++)
    *at(state.gpus) = (card){
        .name = "NVIDIA H100 80GB HBM3",
        .value = {[TOTAL] = 81559, [TEMP] = 35, [POWER] = 70500, [LIMIT] = 700000, [FAN] = 30, [PERSISTENCE] = 1,
                  [BUS] = 0x10 + state.gpus},
    };
}

static void obey(const char *line) {
  char word[96], gpus[1024], start[24];
  int a, b, c;
  long long n;
  process p = {0};
  if (sscanf(line, "process %1023s %d %15s %lld %lld %23s", gpus, &p.pid, word, &p.mib, &p.util, start) == 6) {
    p.list = find(word), p.stays = !strcmp(start, "stay");
    if (p.stays || !reused(p.pid, atoll(start))) add_to_each(gpus, p);
  } else if (sscanf(line, "set %d %15s %lld", &a, word, &n) == 3) at(a)->value[find(word) % KEYS] = n;
  else if (sscanf(line, "fail %d %15s %d", &a, word, &b) == 3) at(a)->failure[find(word)] = b;
  else if (sscanf(line, "name %d %95[^\n]", &a, word) == 2) strcpy(at(a)->name, word);
  else if (sscanf(line, "split %d %95s", &a, word) == 2) split(at(a), word);
  else if (sscanf(line, "ancestor %d %d %d", &a, &b, &c) == 3) at(a)->ancestor[position(at(b))] = c;
  else if (sscanf(line, "link %d %d", &a, &b) == 2) {
    if (at(a)->links < MAX_LINKS) at(a)->link[at(a)->links++] = b;
  } else if (sscanf(line, "xid %d %d", &a, &b) == 2) {
    if (at(a)->registered && state.xids < MAX_XIDS) state.xid[state.xids].card = at(a), state.xid[state.xids++].number = b;
  } else if (sscanf(line, "end %d", &a) == 1) end(a);
  else if (sscanf(line, "gpus %d", &a) == 1) install(a);
  else if (sscanf(line, "init %d", &state.init) != 1 && sscanf(line, "hang %d", &state.hang) != 1 &&
           sscanf(line, "count %d", &state.count) != 1 &&
           sscanf(line, "slow %d %d", &state.call_delay, &state.init_delay) != 2)
    fprintf(stderr, "stand-in driver: cannot read %s\n", line);
}

// surely_current mostly spares a call its system call: the rest of a file's last
// page reads as zeros, though the page after it may not be touched.
static int surely_current(void) {
  return state.mapped != MAP_FAILED && state.offset < MAPPED && state.offset % 4096 && !state.mapped[state.offset];
}

// catch_up obeys the whole lines that are new.
static void catch_up(void) {
  if (surely_current()) return;
  char buffer[4096];
  for (ssize_t n; (n = pread(state.journal, buffer, sizeof buffer, state.offset)) > 0;) {
    char *line = buffer;
    for (char *newline; (newline = memchr(line, '\n', buffer + n - line)); line = newline + 1) {
      *newline = 0;
      obey(line);
    }
    if (line == buffer) return;
    state.offset += line - buffer;
  }
}

static void open_journal(void) {
  const char *path = getenv("STANDIN_DRIVER");
  state.journal = open(path ? path : "", O_RDONLY | O_CLOEXEC);
  state.mapped = mmap(NULL, MAPPED, PROT_READ, MAP_SHARED, state.journal, 0);
  state.gpus = state.init = state.hang = state.count = state.xids = state.call_delay = state.init_delay = state.offset = 0;
}

static void close_journal(void) {
  end(0);
  if (state.mapped != MAP_FAILED) munmap((void *)state.mapped, MAPPED);
  close(state.journal);
}

// note tells the test what this process did, in a file beside the journal.
static void note(const char *what, long long number) {
  char path[4096];
  snprintf(path, sizeof path, "%s.notes", getenv("STANDIN_DRIVER"));
  int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
  dprintf(fd, "%s %lld\n", what, number);
  close(fd);
}
