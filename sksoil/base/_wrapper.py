"""The base of the estimators that wrap any model."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from sksoil._core.tables import Table, read_table, value_ranges
from sksoil.base._asking import describe
from sksoil.base._description import Description
from sksoil.base._mixins import GroupsMixin, WeightsMixin, WrapperMixin
from sksoil.base._samples import Samples
from sksoil.base._steps import locating_options


class Wrapper(WrapperMixin, GroupsMixin, WeightsMixin, BaseEstimator):
    """Hands X to `estimator` as it came, and passes on that model's description.

    It has the parameters `estimator`, `coords` and `crs`, and reads locations only to keep
    replicates together.
    """

    estimator_: Any

    def read_samples(
        self,
        X: Table,
        y: Any,
        groups: ArrayLike | None,
        sample_weight: ArrayLike | None,
        params: dict[str, Any],
        *,
        read_y: Callable[[Any, int], Any],
        cv: Any = None,
    ) -> Samples:
        """In `fit`: check the arguments, and keep them as `samples_`. A `cv` may know `coords`."""
        read_table(self, X, reset=True)
        coords, crs = locating_options([self.estimator, cv], self.coords, self.crs)
        self.samples_ = Samples.read(
            X,
            y,
            groups=groups,
            sample_weight=sample_weight,
            params=params,
            coords=coords,
            crs=crs,
            read_y=read_y,
        )
        return self.samples_

    def fitted_estimator(self) -> Any:
        """Return the fitted copy of `estimator`, or one of several."""
        return self.estimator_

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        own = Description(coordinates=self.samples_.layout.coordinates)
        inner = describe(self.fitted_estimator())
        # Only `estimator_` is fitted to the samples as they are, and only if it is not frozen.
        outliers = None
        if inner.outliers is not None and hasattr(self, "estimator_") and not inner.frozen:
            outliers = self.samples_.positions[inner.outliers]
        return (
            inner.without_answers()
            .after(own)
            .stating(
                samples=self.samples_,
                ranges=value_ranges(self.samples_.frame),
                outliers=outliers,
                targets=inner.targets or self.samples_.targets,
            )
        )

    def get_metadata_routing(self) -> MetadataRouter:
        """Say that `fit` hands on what the estimator requests."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator)
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        if tags.regressor_tags and inner.regressor_tags:
            tags.regressor_tags.poor_score = inner.regressor_tags.poor_score
        return tags
