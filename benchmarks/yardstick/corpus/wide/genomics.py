"""Genomics: k-mers, approximate matches, motifs and genotypes. Bases are 0 to 3."""

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc


def _count_kmers_inputs():
    n = 6007
    reads = integers(1, (n, 151), 0, 4, np.uint8)
    reads[uniform(2, reads.shape) < 0.01] = 4
    return [reads, 9, zeros(4**9, np.int32)], {"grid": n}


@workload(_count_kmers_inputs)
def count_kmers(reads, k, counts):
    """Counts canonical k-mers, starting afresh after each unknown base."""
    r = mc.global_id(0)
    mask = (1 << (2 * k)) - 1
    forward, reverse, valid = 0, 0, 0
    for i in range(reads.shape[1]):
        base = int(reads[r, i])
        if base > 3:
            valid = 0
            continue
        forward = ((forward << 2) | base) & mask
        reverse = (reverse >> 2) | ((3 - base) << (2 * k - 2))
        valid += 1
        if valid >= k:
            mc.atomic_add(counts, min(forward, reverse), 1)


def _myers_adapter_search_inputs():
    n, adapter = 8009, integers(2, 32, 0, 4)
    masks = np.array([sum(1 << i for i in range(32) if adapter[i] == b) for b in range(4)], np.uint32)
    return [integers(1, (n, 150), 0, 4, np.uint8), masks, zeros((n, 2), np.int16)], {"grid": n}


@workload(_myers_adapter_search_inputs)
def myers_adapter_search(reads, masks, out):
    """The edit distance and end of a 32-base adapter's best match, by Myers's bit vectors."""
    r = mc.global_id(0)
    plus, minus = np.uint32(0xFFFFFFFF), np.uint32(0)
    score, best, end = 32, 32, 0
    for i in range(reads.shape[1]):
        equal = masks[reads[r, i]]
        xv = equal | minus
        xh = (((equal & plus) + plus) ^ plus) | equal
        up, down = minus | ~(xh | plus), plus & xh
        score += int(up >> 31) - int(down >> 31)
        plus = (down << 1) | ~(xv | (up << 1))
        minus = (up << 1) & xv
        if score < best:
            best, end = score, i
    out[r, 0] = best
    out[r, 1] = end


def _motif_scores_inputs():
    n = 300001
    return [integers(1, n + 18, 0, 4, np.uint8), uniform(2, (19, 4), -2, 1.5), zeros(n)], {"grid": n}


@workload(_motif_scores_inputs)
def motif_scores(genome, weights, score):
    """A position weight matrix's score at each place, on the better of the two strands."""
    i = mc.global_id(0)
    width = len(weights)
    forward = reverse = np.float32(0)
    for k in range(width):
        base = genome[i + k]
        forward += weights[k, base]
        reverse += weights[width - 1 - k, 3 - base]
    score[i] = max(forward, reverse)


def _allele_association_inputs():
    n, people = 2503, 1004
    return [
        integers(1, (n, people // 4), 0, 256, np.uint8),
        integers(2, people, 0, 2, np.uint8),
        zeros(n, np.float64),
    ], {"grid": n}


@workload(_allele_association_inputs)
def allele_association(packed, affected, chi_square):
    """The allelic test of each variant, from genotypes of two bits in which 3 means missing."""
    v = mc.global_id(0)
    table = mc.local((2, 2), np.int32)
    for p in range(len(affected)):
        genotype = (int(packed[v, p >> 2]) >> (2 * (p & 3))) & 3
        if genotype != 3:
            table[affected[p], 0] += genotype
            table[affected[p], 1] += 2 - genotype
    a, b, c, d = float(table[0, 0]), float(table[0, 1]), float(table[1, 0]), float(table[1, 1])
    chi_square[v] = (a + b + c + d) * (a * d - b * c) ** 2 / ((a + b) * (c + d) * (a + c) * (b + d))
