"""Predict where a box will be, from where it has been."""

import numpy as np

from lookonce_models.utils.arrays import Floats

# Variances, in box heights and seconds: ByteTrack's own, at 30 frames a second.
OF_MEASUREMENT, OF_FIRST_POSITION, OF_FIRST_SPEED = 0.0025, 0.01, 3.5
OF_POSITION_A_SECOND, OF_SPEED_A_SECOND = 0.075, 1.0


class BoxFilter:
    """A Kalman filter for a box whose centre moves steadily, and whose size only wanders."""

    def __init__(self, xyxy: Floats) -> None:
        self.xyxy = xyxy.copy()
        self._velocity = np.zeros(2, np.float32)
        # Of position and speed along one axis. All edges have the same, so they share it.
        self._covariance = np.diag([OF_FIRST_POSITION, OF_FIRST_SPEED])

    def predict(self, seconds: float) -> None:
        self.xyxy += np.tile(self._velocity, 2) * seconds
        step = np.array([[1, seconds], [0, 1]])
        noise = np.diag([OF_POSITION_A_SECOND, OF_SPEED_A_SECOND]) * seconds
        self._covariance = step @ self._covariance @ step.T + noise

    def correct(self, xyxy: Floats) -> None:
        gain = self._covariance[0] / (self._covariance[0, 0] + OF_MEASUREMENT)
        error = xyxy - self.xyxy
        self.xyxy += gain[0] * error
        self._velocity += gain[1] * (error[:2] + error[2:]) / 2
        self._covariance -= np.outer(gain, self._covariance[0])
