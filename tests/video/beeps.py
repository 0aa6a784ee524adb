"""Videos in which a flash and a beep coincide."""

from fractions import Fraction

import av
import numpy as np

FPS, SIZE = 25, (48, 64)


def make_flashes(seconds, flash_times):
    """A drifting gradient, which is white for 0.2 s at each flash."""
    ramp = np.indices(SIZE).sum(axis=0)
    frames = np.uint8([(ramp + index) % 100 for index in range(round(seconds * FPS))])
    for time in flash_times:
        frames[round(time * FPS) :][:5] = 255
    return frames[..., None].repeat(3, axis=-1)


def write_beeping_video(
    path,
    frames,
    beep_times,
    *,
    codec="libx264",
    pixels="yuv420p",
    audio=("aac", 44100),
    settings=None,
    rotation=None,
    metadata=None,
    clock_seconds=0,
):
    """Each beep lasts 0.2 s. Timestamps start at `clock_seconds`."""
    (audio_codec, rate), sample_count = audio, audio[1] // FPS
    times = np.arange(len(frames) * sample_count) / rate
    is_on = sum((times >= time) & (times < time + 0.2) for time in beep_times)
    wave = np.int16(20_000 * is_on * np.sin(2 * np.pi * 1000 * times))[None]
    with av.open(f"file:{path}", "w") as file:
        file.metadata.update(metadata or {})
        video = file.add_stream(codec, FPS, options=settings or {"g": "25"})
        video.cctx.height, video.cctx.width = frames[0].shape[:2]
        video.cctx.pix_fmt, video.cctx.bit_rate = pixels, 2_000_000
        if rotation:
            video.set_display_rotation(rotation)
        sound = file.add_stream(audio_codec, rate, layout="mono")
        for index, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            frame.pts, frame.time_base = index + clock_seconds * FPS, Fraction(1, FPS)
            block = wave[:, index * sample_count :][:, :sample_count].copy()
            samples = av.AudioFrame.from_ndarray(block, format="s16", layout="mono")
            samples.sample_rate, samples.time_base = rate, Fraction(1, rate)
            samples.pts = frame.pts * sample_count
            file.mux([*video.encode(frame), *sound.encode(samples)])
        file.mux([*video.encode(), *sound.encode()])
    return path


def find_flash_times(path):
    with av.open(path) as file:
        frames = [(x.time, x.to_ndarray(format="gray").mean() > 200) for x in file.decode(video=0)]
    times, is_white = np.transpose(frames)
    return times[np.diff(is_white, prepend=0) > 0].tolist()


def find_beep_times(path):
    """As a player hears them: it plays the samples without pauses, whatever their timestamps."""
    with av.open(path) as file:
        frames = list(file.decode(audio=0))
    samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    times = frames[0].time + np.flatnonzero(np.abs(samples) > 0.3) / frames[0].sample_rate
    return times[np.diff(times, prepend=-1) > 0.1].tolist()


def read_packets(path, kind="video"):
    with av.open(path) as file:
        return [bytes(packet) for packet in file.demux(**{kind: 0}) if packet.size]
