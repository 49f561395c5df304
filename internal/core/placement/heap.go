package placement

// A heap is a binary min-heap. Unlike container/heap it boxes nothing, and it
// lets a reader descend through it in order without changing it.
type heap[T ranked[T]] []T

type ranked[T any] interface {
	before(T) bool
	// moved tells an item its position, so that it can be removed later.
	moved(to int)
}

// A slot makes an item remember its position in a heap.
type slot struct{ at int }

func (s *slot) moved(to int) { s.at = to }

func (h *heap[T]) push(item T) {
	*h = append(*h, item)
	h.fix(len(*h) - 1)
}

func (h *heap[T]) remove(i int) T {
	items, last := *h, len(*h)-1
	item := items[i]
	items[i] = items[last]
	clear(items[last:])
	*h = items[:last]
	if i < last {
		h.fix(i)
	}
	return item
}

// fix restores the order after the item at i has changed.
func (h heap[T]) fix(i int) {
	item := h[i]
	shift := func(from int) {
		h[i] = h[from]
		h[i].moved(i)
		i = from
	}
	for i > 0 && item.before(h[(i-1)/2]) {
		shift((i - 1) / 2)
	}
	for child := 2*i + 1; child < len(h); child = 2*i + 1 {
		if child+1 < len(h) && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(item) {
			break
		}
		shift(child)
	}
	h[i] = item
	item.moved(i)
}

// children returns the items directly below position i.
func (h heap[T]) children(i int) []T {
	return h[min(2*i+1, len(h)):min(2*i+3, len(h))]
}
