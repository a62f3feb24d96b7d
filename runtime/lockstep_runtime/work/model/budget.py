"""The budget. It refuses a call before it is made, from the most that the call could cost."""

from dataclasses import dataclass, field

from lockstep_runtime.plan import Model
from lockstep_runtime.record import Tokens
from lockstep_runtime.work.ending import Ended

# With less room than this, a reply would be cut off before it did anything.
MIN_OUTPUT_TOKENS = 1024
WARN_AT_CALLS_LEFT, WARN_AT_SHARE_LEFT = 3, 0.15


def _per_token(model: Model, prompt_tokens: int) -> float:
    is_long = model.long_after is not None and prompt_tokens > model.long_after
    return (model.long_factor if is_long else 1.0) / 1_000_000


def cost(model: Model, tokens: Tokens) -> float:
    price = model.price
    return _per_token(model, tokens.input + tokens.cache_read + tokens.cache_write) * (
        tokens.input * price.input
        + tokens.output * price.output
        + tokens.cache_read * price.cache_read
        + tokens.cache_write * price.cache_write
    )


@dataclass
class Budget:
    allowance_usd: float = 0.0
    limit: str = ""  # which limit the allowance comes from, for the record
    tokens: Tokens = field(default_factory=Tokens)
    cost_usd: float = 0.0
    _lost_usd: float = 0.0
    _in_flight_usd: float = 0.0
    _needed_usd: float = 0.0  # the least with which the last call was let through
    _last_bill_usd: float = 0.0

    @property
    def is_nearly_spent(self) -> bool:
        spare = self.allowance_usd - self.cost_usd - self.unmeasured_usd - self._needed_usd
        return spare < max(WARN_AT_CALLS_LEFT * self._last_bill_usd, WARN_AT_SHARE_LEFT * self.allowance_usd)

    @property
    def unmeasured_usd(self) -> float:
        """The most that calls with no bill yet, or none ever, can have cost."""
        return self._lost_usd + self._in_flight_usd

    def reserve(self, model: Model, most_prompt_tokens: int) -> int:
        """Hold the worst case of one call, and return the `max_tokens` that keeps it affordable."""
        self._lost_usd, self._in_flight_usd = self.unmeasured_usd, 0.0
        per_token = _per_token(model, most_prompt_tokens)
        # The cache can always miss, and then the whole prompt is written to it again.
        dearest = max(model.price.input, model.price.cache_write, model.price.cache_read)
        prompt_usd = most_prompt_tokens * dearest * per_token
        output_usd = model.price.output * per_token
        left = self.allowance_usd - self.cost_usd - self._lost_usd
        needed = prompt_usd + min(MIN_OUTPUT_TOKENS, model.output_tokens) * output_usd
        if needed > left:
            raise Ended(
                "over-budget",
                f"the next call could cost ${needed:.4f}, and ${max(left, 0):.4f} is left of {self.limit}",
            )
        self._needed_usd = needed
        affordable = (left - prompt_usd) / output_usd if output_usd else model.output_tokens
        max_tokens = int(min(model.output_tokens, affordable))
        self._in_flight_usd = prompt_usd + max_tokens * output_usd
        return max_tokens

    def settle(self, model: Model, tokens: Tokens) -> None:
        """Swap the reservation for the bill. A call that is never settled stays held in full."""
        self._in_flight_usd, self._last_bill_usd = 0.0, cost(model, tokens)
        self.tokens += tokens
        self.cost_usd += self._last_bill_usd
