"""Options, order books, forecasts and statistics."""

import math

import numpy as np
from inputs import integers, uniform, workload, zeros

import manycore as mc

LEVELS = 100


def _american_put_lattice_inputs():
    n = 901
    spot, strike = uniform(21, n, 80, 120, np.float64), uniform(22, n, 80, 120, np.float64)
    expiry, vol = uniform(23, n, 0.1, 2, np.float64), uniform(24, n, 0.1, 0.6, np.float64)
    return [spot, strike, expiry, vol, 0.04, zeros(n, np.float64)], {"grid": n}


@workload(_american_put_lattice_inputs)
def american_put_lattice(spot, strike, expiry, vol, rate, price):
    """American puts on a Cox-Ross-Rubinstein tree."""
    i = mc.global_id(0)
    value = mc.local(101, np.float64)
    dt = expiry[i] / LEVELS
    up = math.exp(vol[i] * math.sqrt(dt))
    discount = math.exp(-rate * dt)
    p = (1.0 / discount - 1.0 / up) / (up - 1.0 / up)
    for j in range(LEVELS + 1):
        value[j] = max(strike[i] - spot[i] * math.pow(up, 2.0 * j - LEVELS), 0.0)
    for level in range(LEVELS - 1, -1, -1):
        s = spot[i] / math.pow(up, float(level))
        for j in range(level + 1):
            hold = discount * (p * value[j + 1] + (1.0 - p) * value[j])
            value[j] = max(hold, strike[i] - s)
            s *= up * up
    price[i] = value[0]


def _order_book_replay_inputs():
    n, ticks = 400000, 1024
    rng = np.random.default_rng(25)
    buying = integers(26, n, 0, 2, np.uint8)
    mid = 512 + 200 * np.sin(np.arange(n) / 9000)
    limit = (mid + rng.normal(0, 6, n) + np.where(buying, -2, 2)).astype(np.int32)
    book = zeros((2, ticks), np.int32)
    return [buying, limit, integers(27, n, 1, 200), book, zeros(n, np.int32), zeros(n, np.int64)], {"grid": 1}


@workload(_order_book_replay_inputs)
def order_book_replay(buying, limit, size, book, filled, notional):
    """Matches a day's limit orders against a book of price levels."""
    bids, asks = book[0], book[1]
    ticks = len(bids)
    for t in range(ticks):
        bids[t] = asks[t] = 0
    best_bid, best_ask = -1, ticks
    for k in range(len(limit)):
        left, price = size[k], limit[k]
        paid = np.int64(0)
        if buying[k]:
            while left > 0 and best_ask <= price:
                traded = min(left, asks[best_ask])
                asks[best_ask] -= traded
                left -= traded
                paid += np.int64(traded) * best_ask
                while best_ask < ticks and asks[best_ask] == 0:
                    best_ask += 1
            if left > 0:
                bids[price] += left
                best_bid = max(best_bid, price)
        else:
            while left > 0 and best_bid >= price:
                traded = min(left, bids[best_bid])
                bids[best_bid] -= traded
                left -= traded
                paid -= np.int64(traded) * best_bid
                while best_bid >= 0 and bids[best_bid] == 0:
                    best_bid -= 1
            if left > 0:
                asks[price] += left
                best_ask = min(best_ask, price)
        filled[k] = size[k] - left
        notional[k] = paid


def _mean(values):
    total = np.float32(0)
    for v in values:
        total += v
    return total / np.float32(len(values))


def _holt_winters_search_inputs():
    stores, days, settings = 60, 364, 64
    sales = uniform(28, (stores, days), 80, 120) + np.tile(uniform(29, (stores, 7), -30, 30), days // 7)
    return [sales, uniform(30, (settings, 3), 0.02, 0.5), 7, zeros((stores, settings))], {"grid": (stores, settings)}


@workload(_holt_winters_search_inputs)
def holt_winters_search(sales, settings, period, rmse):
    """The one-step forecast error of each store's sales under each choice of smoothing."""
    store, choice = mc.global_id(0), mc.global_id(1)
    y = sales[store]
    alpha, beta, gamma = settings[choice, 0], settings[choice, 1], settings[choice, 2]
    season = mc.local(24, np.float32)
    level = _mean(y[:period])
    trend = (_mean(y[period : 2 * period]) - level) / np.float32(period)
    for k in range(period):
        season[k] = y[k] - level
    squares = np.float32(0)
    for t in range(period, len(y)):
        s = season[t % period]
        squares += (y[t] - level - trend - s) ** 2
        previous = level
        level = alpha * (y[t] - s) + (1 - alpha) * (level + trend)
        trend = beta * (level - previous) + (1 - beta) * trend
        season[t % period] = gamma * (y[t] - level) + (1 - gamma) * s
    rmse[store, choice] = math.sqrt(squares / np.float32(len(y) - period))


def _insertion_sort(values):
    for k in range(1, len(values)):
        v = values[k]
        j = k
        while j > 0 and values[j - 1] > v:
            values[j] = values[j - 1]
            j -= 1
        values[j] = v


def _largest_cdf_gap(a, b):
    i = j = gap = 0
    while i < len(a) and j < len(b):
        x = min(a[i], b[j])
        while i < len(a) and a[i] == x:
            i += 1
        while j < len(b) and b[j] == x:
            j += 1
        gap = max(gap, abs(i * len(b) - j * len(a)))
    return np.float32(gap) / np.float32(len(a) * len(b))


def _kolmogorov_smirnov_rows_inputs():
    n, samples = 4001, 84
    return [uniform(31, (n, samples)), 36, zeros((n, samples)), zeros(n)], {"grid": n}


@workload(_kolmogorov_smirnov_rows_inputs)
def kolmogorov_smirnov_rows(data, cases, scratch, statistic):
    """The two-sample Kolmogorov-Smirnov statistic between each row's cases and its controls."""
    i = mc.global_id(0)
    row = scratch[i]
    for k, v in enumerate(data[i]):
        row[k] = v
    _insertion_sort(row[:cases])
    _insertion_sort(row[cases:])
    statistic[i] = _largest_cdf_gap(row[:cases], row[cases:])
