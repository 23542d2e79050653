"""The same pixels through the same network, or the same saliency filters, are computed once.

Only results that would be equal bit for bit are reused: the key holds the weights, the whole batch,
the precision and the number of threads. Everything around these two functions runs every time.
"""

from collections import OrderedDict
from hashlib import sha256
from threading import Lock
from weakref import WeakKeyDictionary

import torch

from pipeline.motion import saliency
from pipeline.networks.models import Network

MAX_BYTES = 1 << 30

_run, _saliency_maps = Network._run, saliency.saliency_maps
_results, _weights, _lock = OrderedDict(), WeakKeyDictionary(), Lock()


def _digest(tensor):
    content = tensor.cpu().contiguous().flatten().view(torch.uint8).numpy()
    return tensor.device, tensor.dtype, tensor.shape, sha256(content).digest()


def _remembered(compute, *key):
    key = *key, torch.get_num_threads()
    with _lock:
        result = _results.pop(key, None)
    if result is None:
        result = compute()
    with _lock:
        _results[key] = result
        excess = sum(kept.nbytes for kept in _results.values()) - MAX_BYTES
        while excess > 0:
            excess -= _results.popitem(last=False)[1].nbytes
    return result.clone()


def _run_once(network, images):
    if network not in _weights:
        layers = tuple(map(_digest, network.unet.state_dict().values()))
        _weights[network] = network.unet.architecture, layers
    return _remembered(lambda: _run(network, images), _weights[network], _digest(images))


def _saliency_once(frames, targets, variant=None):
    key = _digest(frames), tuple(targets), variant
    return _remembered(lambda: _saliency_maps(frames, targets, variant), *key)


def install(monkeypatch):
    monkeypatch.setattr(Network, "_run", _run_once)
    monkeypatch.setattr(saliency, "saliency_maps", _saliency_once)


def suspend(monkeypatch):
    monkeypatch.setattr(Network, "_run", _run)
    monkeypatch.setattr(saliency, "saliency_maps", _saliency_maps)
