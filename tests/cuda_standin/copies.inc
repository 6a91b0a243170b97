
// cp.async. A copy lands as late as it may, at the wait that covers it, and until then its place holds rubbish.
namespace standin {

struct Copy {
  char* to;
  const char* from;
  int bytes;
  int bytes_read;
  Bits group;
};

struct CopyQueue {
  static constexpr unsigned capacity = 4096;
  Bits commits;
  unsigned first;
  unsigned end;
  Copy copies[capacity];
};

static CopyQueue& own_copies() {
  static CopyQueue queues[1024];
  return queues[(threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x];
}

static void land(CopyQueue& queue) {
  const Copy& copy = queue.copies[queue.first++ % CopyQueue::capacity];
  for (int at = 0; at < copy.bytes; ++at) copy.to[at] = at < copy.bytes_read ? copy.from[at] : 0;
}

/// A thread that ends leaves its copies behind.
static void forget_copies() { own_copies().first = own_copies().end = 0; }

static void start_copy(unsigned place, const void* from, int bytes, int bytes_read) {
  char* const to = static_cast<char*>(shared_pointer(place));
  if (Bits(to) % bytes != 0 || (bytes_read > 0 && Bits(from) % bytes != 0)) services->fail(Fault::misaligned_address, "a misaligned cp.async", 0);
  CopyQueue& queue = own_copies();
  if (queue.end - queue.first == CopyQueue::capacity) land(queue);
  queue.copies[queue.end++ % CopyQueue::capacity] = {to, static_cast<const char*>(from), bytes, bytes_read, queue.commits};
  for (int at = 0; at < bytes; ++at) to[at] = char(0xff);
}
static void start_copy(unsigned place, const void* from, int bytes) { start_copy(place, from, bytes, bytes); }

static void commit_group() { ++own_copies().commits; }

static void wait_group(int left) {
  CopyQueue& queue = own_copies();
  while (queue.first != queue.end && queue.copies[queue.first % CopyQueue::capacity].group + left < queue.commits) land(queue);
}

}  // namespace standin
