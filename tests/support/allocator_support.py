"""A small caching allocator behind the parts of torch.cuda that stepscope.memory uses."""

import copy
import types

MIB = 1 << 20
CONTEXT_BYTES = 300 * MIB


def frames_at(line, name="step"):
    return [{"filename": "/project/train.py", "line": line, "name": name}] if line else []


class Allocator:
    """One device. Like PyTorch's, it rounds to 512 bytes, splits and merges blocks, and keeps a ring of events."""

    def __init__(self, history=True, ring=10**9, names_pools=True):
        self.segments, self.trace, self.metadata = [], [], ""
        self.history, self.ring, self.names_pools = history, ring, names_pools
        self.next_address = 1 << 40

    def note(self, action, address, size, segment=None, line=None):
        if self.history:
            entry = {"action": action, "addr": address, "size": size, "stream": segment["stream"] if segment else 0}
            entry |= {"user_metadata": self.metadata, "frames": frames_at(line)}
            if segment and self.names_pools:
                entry["pool_id"] = segment["segment_pool_id"]
            self.trace.append(entry)
            del self.trace[: -self.ring]

    def reserve(self, size, pool=(0, 0), stream=0, expandable=False):
        segment = {"device": 0, "address": self.next_address, "total_size": size, "stream": stream}
        segment |= {"segment_pool_id": pool, "is_expandable": expandable, "segment_type": "large"}
        segment["blocks"] = [self.gap(self.next_address, size)]
        self.next_address += 1 << 32
        self.segments.append(segment)
        self.note("segment_alloc", segment["address"], size, segment)
        return segment

    @staticmethod
    def gap(address, size):
        return {"address": address, "size": size, "requested_size": 0, "state": "inactive", "frames": []}

    def allocate(self, requested, line=1, pool=(0, 0), stream=0, expandable=False):
        size = -(-requested // 512) * 512
        for segment in self.segments:
            for at, block in enumerate(segment["blocks"]):
                fits = block["state"] == "inactive" and block["size"] >= size
                if fits and (segment["segment_pool_id"], segment["stream"]) == (pool, stream):
                    if block["size"] > size:
                        segment["blocks"].insert(at + 1, self.gap(block["address"] + size, block["size"] - size))
                    block.update(size=size, requested_size=requested, state="active_allocated")
                    block["frames"] = frames_at(self.history and line)
                    self.note("alloc", block["address"], requested, segment, line)
                    return block["address"]
        self.reserve(-(-size // (2 * MIB)) * 2 * MIB, pool, stream, expandable)
        return self.allocate(requested, line, pool, stream)

    def free(self, address, line=90, complete=True):
        segment, block = next((s, b) for s in self.segments for b in s["blocks"] if b["address"] == address)
        if block["state"] == "active_allocated":
            block["state"] = "active_pending_free"
            self.note("free_requested", address, block["requested_size"], segment, line)
        if complete:
            self.note("free_completed", address, block["requested_size"], segment, line)
            block.update(self.gap(address, block["size"]))
            merged = []
            for each in segment["blocks"]:
                if merged and merged[-1]["state"] == each["state"] == "inactive":
                    merged[-1]["size"] += each["size"]
                else:
                    merged.append(each)
            segment["blocks"] = merged

    def empty_cache(self):
        for segment in [s for s in self.segments if all(b["state"] == "inactive" for b in s["blocks"])]:
            self.segments.remove(segment)
            self.note("segment_free", segment["address"], segment["total_size"], segment)

    def snapshot(self):
        segments = copy.deepcopy(self.segments)
        for segment in segments:
            active = [block for block in segment["blocks"] if block["state"] != "inactive"]
            segment["active_size"] = sum(block["size"] for block in active)
            segment["allocated_size"] = sum(block["size"] for block in active if block["state"] == "active_allocated")
            segment["requested_size"] = sum(block["requested_size"] for block in active)
        taken = {
            "segments": segments,
            "device_traces": [list(self.trace)],
            "allocator_settings": {"max_split_size": -1},
        }
        self.note("snapshot", 0, 0)  # as in PyTorch, it first shows in the next snapshot
        return taken

    def marked_snapshot(self, marker):
        self.metadata = marker
        taken = self.snapshot()
        self.metadata = ""
        return taken

    def memory_info(self, device):
        return (1 << 36) - CONTEXT_BYTES - sum(segment["total_size"] for segment in self.segments), 1 << 36

    def as_torch(self):
        space = types.SimpleNamespace
        memory = space(
            _snapshot=self.snapshot,
            _get_memory_metadata=lambda: self.metadata,
            _set_memory_metadata=lambda text: setattr(self, "metadata", text),
        )
        cuda = space(
            memory=memory,
            Stream=type("Stream", (), {}),
            is_available=lambda: True,
            device_count=lambda: 1,
            current_device=lambda: 0,
            is_current_stream_capturing=lambda: False,
            synchronize=lambda device: None,
            mem_get_info=self.memory_info,
            get_device_properties=lambda index: space(name="Stand-in", major=9, minor=0, total_memory=1 << 36),
        )
        return space(
            cuda=cuda,
            device=type("device", (), {}),
            distributed=space(is_available=lambda: False),
            version=space(cuda="13.0"),
            __version__="2.14.0",
        )


def play(allocator, recorder, graph_pool=(1, 0), extra=0):
    """Weights, then a step with a temporary, a kept tensor and a late free, then a graph's pool and a clean-up."""
    allocator.allocate(4 * MIB + extra, line=10)
    recorder.record_point("start")
    allocator.free(allocator.allocate(8 * MIB, line=20))
    allocator.allocate(1000 + 2 * extra, line=30)
    late = allocator.allocate(3 * MIB, line=40, stream=7, expandable=True)
    allocator.free(late, complete=False)
    recorder.record_point("step")
    allocator.free(late)
    allocator.allocate(MIB, line=50, pool=graph_pool)
    allocator.empty_cache()
    recorder.record_point("graph")
