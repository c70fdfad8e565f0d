"""Trees, vector search and strings."""

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc

BINS = 64


def _boosting_best_split_inputs():
    features, rows, in_node = 48, 60000, 40000
    members = np.sort(np.random.default_rng(61).permutation(rows)[:in_node]).astype(np.int32)
    binned = integers(62, (features, rows), 0, BINS, np.uint8)
    gradient, hessian = integers(63, rows, -127, 128, np.int8), integers(64, rows, 1, 64, np.int8)
    args = [binned, members, gradient, hessian, 10.0, zeros(features), zeros(features, np.int32)]
    return args, {"grid": features * BINS, "group": BINS}


@workload(_boosting_best_split_inputs)
def boosting_best_split(binned, members, gradient, hessian, ridge, gains, thresholds):
    """Each feature's best split of a tree node, from a shared histogram of quantised gradients."""
    feature, t = mc.group_id(0), mc.local_id(0)
    g_hist = mc.shared(BINS, np.int32)
    h_hist = mc.shared(BINS, np.int32)
    g_hist[t] = 0
    h_hist[t] = 0
    mc.barrier()
    for k in range(t, len(members), BINS):
        row = members[k]
        b = int(binned[feature, row])
        mc.atomic_add(g_hist, b, np.int32(gradient[row]))
        mc.atomic_add(h_hist, b, np.int32(hessian[row]))
    mc.barrier()
    g_left = np.float32(mc.group_scan(g_hist[t]))
    h_left = np.float32(mc.group_scan(h_hist[t]))
    g_all = mc.group_broadcast(g_left, BINS - 1)
    h_all = mc.group_broadcast(h_left, BINS - 1)
    gain = g_left**2 / (h_left + ridge) + (g_all - g_left) ** 2 / (h_all - h_left + ridge) - g_all**2 / (h_all + ridge)
    best = mc.group_max(gain)
    at = mc.group_min(t if gain == best else BINS)
    if t == 0:
        gains[feature] = best
        thresholds[feature] = at


def _forest_predict_inputs():
    n, features, trees, nodes = 8009, 20, 60, 511
    feature = integers(65, (trees, nodes), 0, features, np.int16)
    leaf = uniform(66, (trees, nodes)) < 0.12
    leaf[:, :7], leaf[:, nodes // 2 :] = False, True
    left = np.where(leaf, -1, 2 * np.arange(nodes) + 1).astype(np.int32)
    threshold, value = uniform(67, (trees, nodes), 0.2, 0.8), uniform(68, (trees, nodes), -0.3, 0.3)
    return [uniform(69, (n, features)), feature, threshold, left, value, zeros(n)], {"grid": n}


@workload(_forest_predict_inputs)
def forest_predict(x, feature, threshold, left, value, probability):
    """The probability that an ensemble of boosted trees gives each sample."""
    i = mc.global_id(0)
    margin = np.float32(0)
    for tree in range(left.shape[0]):
        node = 0
        while left[tree, node] >= 0:
            goes_left = x[i, feature[tree, node]] <= threshold[tree, node]
            node = left[tree, node] if goes_left else left[tree, node] + 1
        margin += value[tree, node]
    probability[i] = 1 / (1 + np.exp(-margin))


def _minhash_signatures_inputs():
    documents, hashes = 200, 48
    starts = np.concatenate(([0], np.cumsum(integers(70, documents, 60, 400)))).astype(np.int32)
    text = integers(71, int(starts[-1]), 97, 123, np.uint8)
    a = integers(72, hashes, 1, 1 << 62, np.uint64) | np.uint64(1)
    b = integers(73, hashes, 1, 1 << 62, np.uint64)
    return [text, starts, a, b, zeros((documents, hashes), np.uint32)], {"grid": (documents, hashes)}


@workload(_minhash_signatures_inputs)
def minhash_signatures(text, starts, a, b, signature):
    """Each document's MinHash signature over its shingles of five characters."""
    doc, k = mc.global_id(0), mc.global_id(1)
    least = np.uint32(0xFFFFFFFF)
    for at in range(starts[doc], starts[doc + 1] - 4):
        shingle = np.uint32(2166136261)
        for j in range(5):
            shingle = (shingle ^ np.uint32(text[at + j])) * np.uint32(16777619)
        least = min(least, np.uint32((a[k] * np.uint64(shingle) + b[k]) >> np.uint64(32)))
    signature[doc, k] = least


def _jaro_winkler_names_inputs():
    n, m, width = 180, 250, 24
    first, second = integers(74, (n, width), 97, 111, np.uint8), integers(75, (m, width), 97, 111, np.uint8)
    return [first, integers(76, n, 5, 21), second, integers(77, m, 5, 21), zeros((n, m))], {"grid": (n, m)}


@workload(_jaro_winkler_names_inputs)
def jaro_winkler_names(first, first_lengths, second, second_lengths, score):
    """The Jaro-Winkler similarity of every pair of names in two registers."""
    p, q = mc.global_id(0), mc.global_id(1)
    a, b = first[p, : first_lengths[p]], second[q, : second_lengths[q]]
    used_a = mc.local(24, np.uint8)
    used_b = mc.local(24, np.uint8)
    reach = max(len(a), len(b)) // 2 - 1
    matches = 0
    for i in range(len(a)):
        for j in range(max(0, i - reach), min(len(b), i + reach + 1)):
            if not used_b[j] and a[i] == b[j]:
                used_a[i] = used_b[j] = 1
                matches += 1
                break
    if matches == 0:
        score[p, q] = 0.0
        return
    swapped = k = 0
    for i in range(len(a)):
        if used_a[i]:
            while not used_b[k]:
                k += 1
            if a[i] != b[k]:
                swapped += 1
            k += 1
    prefix = 0
    while prefix < 4 and a[prefix] == b[prefix]:
        prefix += 1
    m = np.float32(matches)
    jaro = (m / np.float32(len(a)) + m / np.float32(len(b)) + (m - np.float32(swapped // 2)) / m) / 3
    score[p, q] = jaro + 0.1 * np.float32(prefix) * (1 - jaro)
