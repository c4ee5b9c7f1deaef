#!/usr/bin/env python3
"""Write sst/sst.YEAR.nc, beside this script: simulated monthly sea surface temperatures."""

from pathlib import Path

import netCDF4
import numpy as np

YEARS = range(2001, 2005)
LAT = np.linspace(-27.5, 27.5, 12)
LON = np.linspace(145, 285, 15)


def temperatures(months: np.ndarray, rng: np.random.Generator) -> np.ma.MaskedArray:
    """A seasonal cycle, a warming along the equator, a dipole and noise, with land in the east."""
    t, lat, lon = np.meshgrid(months, LAT, LON, indexing="ij")
    seasons = 27 - (lat / 12) ** 2 + lat / 10 * np.sin(2 * np.pi * (t - 4) / 12)
    tongue = 2 * np.exp(-((lat / 10) ** 2) - ((lon - 240) / 45) ** 2) * np.sin(2 * np.pi * t / 43)
    dipole = 0.5 * np.sin(lat / 12) * np.cos((lon - 190) / 50) * np.cos(2 * np.pi * t / 17)
    noise = 0.03 * rng.standard_normal(t.shape)
    return np.ma.masked_where(lon + lat > 285, seasons + tongue + dipole + noise)


def main() -> None:
    folder = Path(__file__).with_name("sst")
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(1)
    for year in YEARS:
        months = 12 * (year - YEARS[0]) + np.arange(12)
        first = np.datetime64(f"{YEARS[0]}-01")
        days = ((first + months).astype("M8[D]") - first).astype(int) + 14
        coordinates = {
            "time": (days, f"days since {YEARS[0]}-01-01"),
            "lat": (LAT, "degrees_north"),
            "lon": (LON, "degrees_east"),
        }
        with netCDF4.Dataset(folder / f"sst.{year}.nc", "w") as file:
            for name, (values, units) in coordinates.items():
                file.createDimension(name, len(values))
                file.createVariable(name, "f8", [name])[:] = values
                file[name].units = units
            sst = file.createVariable("sst", "i2", list(coordinates), fill_value=-32768)
            sst.setncatts({"units": "degC", "scale_factor": 0.001, "add_offset": 20.0})
            sst[:] = temperatures(months, rng)


if __name__ == "__main__":
    main()
