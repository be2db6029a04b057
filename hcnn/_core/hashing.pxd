# The SplitMix64 generator, whose output is a hash of a counter.

from libc.stdint cimport uint64_t


cdef inline uint64_t hash_pair(uint64_t key, uint64_t counter) noexcept nogil:
    """Output number `counter` of the stream that starts at `key`."""
    cdef uint64_t bits = key + (counter + 1) * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline uint64_t next_bits(uint64_t* stream) noexcept nogil:
    cdef uint64_t bits = hash_pair(stream[0], 0)
    stream[0] += 0x9E3779B97F4A7C15ULL
    return bits
