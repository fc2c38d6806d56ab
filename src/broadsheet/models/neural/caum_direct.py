"""CAUM straight from its equations: the whole reader encoder, once per candidate.

It is the oracle for the factorised form in `caum`, and the baseline for its speed.
"""

import torch
from torch import Tensor

from broadsheet.models.neural.caum import CaumNetwork


def direct_scores(network: CaumNetwork, clicks: Tensor, candidates: Tensor) -> Tensor:
    """For one history of `N x d` article vectors, without padding, and `M x d` candidates."""
    config, width = network.config, network.width
    c = clicks.expand(len(candidates), -1, -1)
    n = candidates[:, None].expand_as(c)
    # With no clicks, only the candidate's own term of the CNN is left.
    own_tap = (candidates * config.candidate_cnn) @ network.Wc[:, 3 * width :].T + network.bc
    own = (candidates * (own_tap @ network.Pm[:, :width].T)).sum(-1)
    if not len(clicks):
        return own

    def heads(x: Tensor) -> Tensor:
        return x.reshape(*x.shape[:2], config.heads, -1).transpose(1, 2)

    # Candi-SelfAtt
    q = c @ network.Qu.T + (candidates @ network.Qc.T)[:, None] * config.candidate_self_attention
    r = heads(q) @ heads(c @ network.Wr.T).mT / config.head_width**0.5
    context = (r.softmax(-1) @ heads(c @ network.Wo.T)).transpose(1, 2).flatten(2)
    # Candi-CNN
    edge = torch.zeros_like(c[:, :1])
    previous, following = torch.cat([edge, c[:, :-1]], 1), torch.cat([c[:, 1:], edge], 1)
    s = (
        torch.cat([previous, c, following, n * config.candidate_cnn], -1) @ network.Wc.T
        + network.bc
    )
    m = torch.cat([s, context], -1) @ network.Pm.T
    # Candi-Att
    hidden = (torch.cat([m, n * config.candidate_attention], -1) @ network.W1.T + network.b1).tanh()
    for layer in network.hidden:
        hidden = layer(hidden).tanh()
    phi = hidden @ network.w_out[0]
    if config.match_attention and config.candidate_attention:
        phi = phi + network.match_weight * ((m * n).sum(-1) - own[:, None])
    u = (phi.softmax(-1)[..., None] * m).sum(1)
    return (candidates * u).sum(-1)
