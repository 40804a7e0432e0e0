"""scikit-learn's conventions for options and tags, kept without importing it."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, Self

_WEIGHTED_METHODS = ("fit", "partial_fit", "score")


@cache
def _defaults(initialiser: Callable[..., None]) -> dict[str, Any]:
    _, *options = inspect.signature(initialiser).parameters.values()
    named = (each for each in options if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD))
    return {option.name: option.default for option in named}


class SklearnConventions:
    _estimator_type = "regressor"
    _takes_many_targets: ClassVar[bool] = True
    # Options that are accepted for scikit-learn's sake. They cannot change an exact answer.
    _ignored: ClassVar[tuple[str, ...]] = ()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the options.

        Parameters
        ----------
        deep : bool, default True
            It does nothing, since no option is an estimator.

        Returns
        -------
        dict
            The options by name.

        Examples
        --------
        >>> fastreg.Ridge(3).get_params()["alpha"]
        3
        """
        return {name: getattr(self, name) for name in _defaults(type(self).__init__)}

    @classmethod
    def _is_own_class(cls) -> bool:
        """Return whether this is one of fastreg's estimators, and not a user's subclass."""
        return cls.__module__.startswith("fastreg.")

    def _parameters(self) -> list[str]:
        return list(_defaults(type(self).__init__))

    def _options(self) -> dict[str, Any]:
        """Return every option, with those that a subclass's constructor leaves to its bases."""
        if self._is_own_class():
            return self.get_params()
        constructors = [
            vars(cls)["__init__"] for cls in type(self).__mro__[:-1] if "__init__" in vars(cls)
        ]
        names = [name for each in constructors for name in _defaults(each)]
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    def set_params(self, **params: Any) -> Self:
        """Change options. They are checked, and take effect, at the next fit.

        Parameters
        ----------
        **params
            New values by name.

        Returns
        -------
        self
            The estimator.

        Examples
        --------
        >>> fastreg.Ridge().set_params(alpha=3)
        Ridge(alpha=3)
        """
        known = _defaults(type(self).__init__)
        for name in params:
            if name not in known:
                raise ValueError(
                    f"Invalid parameter {name!r} for {type(self).__name__}; "
                    f"the valid ones are {', '.join(known)}"
                )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = _defaults(type(self).__init__)
        options = {name: repr(value) for name, value in self.get_params().items()}
        changed = [f"{k}={text}" for k, text in options.items() if text != repr(defaults[k])]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="regressor",
            target_tags=TargetTags(required=True, multi_output=self._takes_many_targets),
            input_tags=InputTags(sparse=True),
            regressor_tags=RegressorTags(),
        )

    def get_metadata_routing(self) -> Any:
        """Return the request for scikit-learn's metadata routing, which asks for weights.

        Returns
        -------
        MetadataRequest
            It needs scikit-learn.

        Examples
        --------
        >>> fastreg.Ridge().get_metadata_routing().fit.requests
        {'sample_weight': True}
        """
        from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

        if "_metadata_request" in vars(self):
            return get_routing_for_object(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method in _WEIGHTED_METHODS:
            getattr(request, method).add_request(param="sample_weight", alias=True)
        return request

    def _request_weights(self, method: str, alias: bool | str | None) -> Self:
        request = self.get_metadata_routing()
        getattr(request, method).add_request(param="sample_weight", alias=alias)
        self._metadata_request: Any = request  # scikit-learn's clone copies this name.
        return self

    def set_fit_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether scikit-learn routes weights to `fit`.

        Parameters
        ----------
        sample_weight : bool, str or None
            Whether it does, or under what name.

        Returns
        -------
        self
            The estimator.

        Examples
        --------
        >>> fastreg.Ridge().set_fit_request(sample_weight=False)
        Ridge()
        """
        return self._request_weights("fit", sample_weight)

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether scikit-learn routes weights to `score`.

        Parameters
        ----------
        sample_weight : bool, str or None
            Whether it does, or under what name.

        Returns
        -------
        self
            The estimator.

        Examples
        --------
        >>> fastreg.Ridge().set_score_request(sample_weight=False)
        Ridge()
        """
        return self._request_weights("score", sample_weight)
